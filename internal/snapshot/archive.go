package snapshot

import (
	"context"
	"fmt"
	"io"
	"io/fs"

	"github.com/cairn-workspaces/cairn/internal/archive"
	"github.com/cairn-workspaces/cairn/internal/fsys"
	"github.com/cairn-workspaces/cairn/internal/listing"
	"github.com/cairn-workspaces/cairn/internal/scan"
	"github.com/cairn-workspaces/cairn/internal/wire"
)

// Archive writes what a snapshot holds. It cannot be released or swept meanwhile.
func (s Shelf) Archive(ctx context.Context, key Key, out io.Writer, format archive.Format) error {
	unlock, err := s.lock(ctx, key, makeEnding, fsys.Wait)
	if err != nil {
		return err
	}
	defer unlock()
	root, err := fsys.OpenRoot(s.Path(key))
	if err != nil {
		return &fs.PathError{Op: "open", Path: s.Path(key), Err: err}
	}
	defer root.Close()
	found, err := scan.ByStat(ctx, root, s.Path(key), listing.Empty())
	if err != nil {
		return err
	}
	if len(found.Skipped) > 0 {
		return fmt.Errorf("read %s: %s", wire.Path(found.Skipped[0].Path), found.Skipped[0].Reason)
	}
	cursor := fsys.NewCursor(root)
	defer cursor.Close()
	return archive.Write(ctx, out, format, found.Tree, func(w io.Writer, path string, node *listing.Node) error {
		file, err := cursor.Open(path)
		if err != nil {
			return err
		}
		defer func() { _ = file.Close() }()
		_, err = io.CopyN(w, io.NewSectionReader(file, 0, node.Size), node.Size)
		return err
	}, nil)
}
