package workdir

import (
	"context"
	"fmt"

	"github.com/cairn-workspaces/cairn/internal/apply"
	"github.com/cairn-workspaces/cairn/internal/fsys"
	"github.com/cairn-workspaces/cairn/internal/listing"
	"github.com/cairn-workspaces/cairn/internal/scan"
	"github.com/cairn-workspaces/cairn/internal/wire"
)

// CopyTemplate gives the directory every path of another that it lacks. Each appears
// whole, so a copy that was killed can be made again.
func (d *Dir) CopyTemplate(ctx context.Context, path string) error {
	source, err := fsys.OpenRoot(path)
	if err != nil {
		return fmt.Errorf("open the template %s: %w", wire.Path(path), err)
	}
	defer source.Close()
	template, err := scan.ByStat(ctx, source, path, listing.Empty())
	if err != nil {
		return err
	}
	if missed := template.Missed(); len(missed) > 0 {
		return fmt.Errorf("read %s in the template: %s", wire.Path(missed[0].Path), missed[0].Reason)
	}
	here, err := d.Look(ctx, d.noLog)
	if err != nil {
		return err
	}
	onDisk, err := scan.ByStat(ctx, d.root, string(d.Root), listing.Empty())
	if err != nil {
		return err
	}
	cursors := make([]*fsys.Cursor, apply.Workers(d.root))
	for i := range cursors {
		cursors[i] = fsys.NewCursor(source)
		defer cursors[i].Close()
	}
	_, err = apply.Run(ctx, apply.Options{
		Root: d.root, RootPath: string(d.Root), From: onDisk.Tree, To: listing.Overlay(onDisk.Tree, template.Tree), Leftovers: here.Leftovers, Progress: d.Progress,
		Copy: func(worker int, path string, node *listing.Node, into fsys.File) error {
			from, err := cursors[worker].Open(path)
			if err != nil {
				return err
			}
			defer func() { _ = from.Close() }()
			node.Size, err = into.Copy(from, 0, node.Size)
			return err
		},
	})
	return err
}
