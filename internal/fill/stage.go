package fill

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strings"
	"sync"

	"github.com/cairn-workspaces/cairn/internal/apply"
	"github.com/cairn-workspaces/cairn/internal/classify"
	"github.com/cairn-workspaces/cairn/internal/fsys"
	"github.com/cairn-workspaces/cairn/internal/listing"
	"github.com/cairn-workspaces/cairn/internal/pack"
	"github.com/cairn-workspaces/cairn/internal/scan"
	"github.com/cairn-workspaces/cairn/internal/wire"
)

// Stage is the directory at the top of a workspace in which deps are written.
const Stage = classify.StagingPrefix + "deps"

var boot = sync.OnceValue(fsys.Boot)

// stagePath has a name that watchers and linters keep out of.
func (f *Fill) stagePath() string { return f.Root + "/" + Stage + "/node_modules" }

// stagedName differs from boot to boot, as a crash may cut any file short.
func stagedName(path string) string {
	digest := sha256.Sum256([]byte(boot() + path))
	return fmt.Sprintf("%x", digest[:8])
}

func removeStage(ctx context.Context, root string) error {
	return fsys.RemoveTree(ctx, root+"/"+Stage)
}

// Stage writes all in the stage. It goes on from what an earlier attempt has left.
func (f *Fill) Stage(ctx context.Context) error {
	return f.inTurn(ctx, func() error { return f.stage(ctx) })
}

func (f *Fill) stage(ctx context.Context) (err error) {
	for mayRestart := true; f.staged == nil && !f.over; {
		placed := f.placed.Load()
		if f.staged, err = f.write(ctx, placed); err == nil {
			break
		}
		if _, damaged := errors.AsType[*pack.Damage](err); damaged {
			err = f.relist(ctx, placed, err)
		} else if mayRestart && !pack.IsOutage(err) && ctx.Err() == nil { // the agent may have cleaned it away
			_ = removeStage(ctx, f.Root) // the next attempt says what is wrong
			mayRestart, err = false, nil
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// write returns the stage's listing.
func (f *Fill) write(ctx context.Context, placed *listing.Node) (*listing.Node, error) {
	path := f.stagePath()
	if err := os.MkdirAll(path, 0o777); err != nil {
		return nil, err
	}
	if err := os.WriteFile(f.Root+"/"+Stage+"/.gitignore", []byte("*\n"), 0o666); err != nil {
		return nil, err
	}
	stage, err := fsys.OpenRoot(path)
	if err != nil {
		return nil, &fs.PathError{Op: "open", Path: path, Err: err}
	}
	defer stage.Close()
	// The stage has nodes of its own, since scans read the stamps of the others.
	wanted := listing.Empty()
	for _, d := range f.dirs {
		dir := clone(cmp.Or(placed.Find(d.path), &listing.Node{Kind: listing.Dir, Class: d.listed.Class, Mode: d.listed.Mode}))
		dir.Name, wanted.Children = d.name, append(wanted.Children, dir)
	}
	slices.SortFunc(wanted.Children, func(a, b *listing.Node) int { return strings.Compare(a.Name, b.Name) })
	found, err := scan.ByStat(ctx, stage, path, listing.Empty())
	if err != nil {
		return nil, err
	}
	recognize(found.Tree, wanted)
	_, err = apply.Run(ctx, apply.Options{
		Root: stage, RootPath: path, From: found.Tree, To: wanted, InPlace: true, Reader: f.Reader, Progress: f.Progress, Permits: f.permits,
	})
	if err != nil {
		return nil, f.named(err)
	}
	return wanted, nil
}

// named puts the paths that a user knows in an error of the stage.
func (f *Fill) named(err error) error {
	text := err.Error()
	for _, d := range f.dirs {
		text = strings.ReplaceAll(text, d.name, wire.Path(d.path).String())
	}
	return renamed{err, text}
}

type renamed struct {
	cause error
	text  string
}

func (r renamed) Error() string { return r.text }
func (r renamed) Unwrap() error { return r.cause }

func clone(node *listing.Node) *listing.Node {
	own := *node
	own.Children = slices.Clone(node.Children)
	for i, child := range own.Children {
		own.Children[i] = clone(child)
	}
	return &own
}

// isWhole reports whether a staged file is finished. It gets its mtime last.
func isWhole(size, mtime int64, wanted *listing.Node) bool {
	return wanted.IsFile() && size == wanted.Size && mtime == wanted.MTime
}

// recognize gives the finished files of a stage their hashes, so that they are kept.
func recognize(found, wanted *listing.Node) {
	for staged, listed := range listing.Pairs(found, wanted) {
		if staged.IsFile() && isWhole(staged.Size, staged.MTime, listed) {
			staged.Hash = listed.Hash
		} else if staged.IsDir() {
			recognize(staged, listed)
		}
	}
}

// relist is for damage that was met in a listing. It returns nil if there is a newer
// one that does without the damaged object, as after collection has moved its content.
func (f *Fill) relist(ctx context.Context, stale *listing.Node, cause error) error {
	f.relisting.Lock()
	defer f.relisting.Unlock()
	if f.placed.Load() != stale {
		return nil
	}
	damage, _ := errors.AsType[*pack.Damage](cause)
	placed, err := f.Relist(ctx, stale)
	if err != nil && (pack.IsOutage(err) || ctx.Err() != nil) {
		return err
	}
	needs := func(node *listing.Node) bool {
		return slices.ContainsFunc(node.Pieces, func(p pack.Piece) bool { return !p.IsHole() && p.Block.Object == damage.Object })
	}
	if err != nil || slices.ContainsFunc(f.dirs, func(d *directory) bool { return placed.Find(d.path).Holds(needs) }) {
		return cause
	}
	f.placed.Store(placed)
	return nil
}
