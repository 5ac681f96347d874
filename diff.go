package cairn

import (
	"cmp"
	"context"
	"io"
	"sync"

	"github.com/cairn-workspaces/cairn/internal/compare"
	"github.com/cairn-workspaces/cairn/internal/fsys"
	"github.com/cairn-workspaces/cairn/internal/listing"
	"github.com/cairn-workspaces/cairn/internal/patch"
	"github.com/cairn-workspaces/cairn/internal/scan"
	"github.com/cairn-workspaces/cairn/internal/workdir"
	"github.com/cairn-workspaces/cairn/internal/wslog"
)

// DiffOptions say what to compare. All may be left empty.
type DiffOptions struct {
	// From is a ref. The default is the directory's last checkpoint.
	From string
	// To is a ref. The default is the directory as it is now.
	To string
	// Paths limit the diff to those files and directories.
	Paths []string
	// CountPrivate looks at the directory's private paths too, for [Diff.Private]. That takes most of the time.
	CountPrivate bool
}

// Diff is the difference between the source of two states. Nothing private is in
// it. Content is fetched when a method needs it.
type Diff struct {
	options compare.Options
}

// FileDiff is the change to one file.
type FileDiff struct {
	Path    Path       `json:"path"`
	OldPath Path       `json:"old_path,omitempty"` // of a rename
	Kind    ChangeKind `json:"status"`
	// Binary files, LFS files and files over 16 MiB have no count of lines.
	Binary    bool  `json:"binary"`
	Additions int   `json:"additions"`
	Deletions int   `json:"deletions"`
	OldSize   int64 `json:"old_size"`
	Size      int64 `json:"size"`
}

// Diff compares two checkpoints, or one with the directory.
func (w *Workspace) Diff(ctx context.Context, options DiffOptions) (diff *Diff, err error) {
	defer explain(&err)
	paths, err := cleanPaths(options.Paths)
	if err != nil {
		return nil, err
	}
	err = w.read(ctx, func(dir *workdir.Dir) (err error) {
		// Unsaved changes can be seen without the store.
		history := sync.OnceValue(func() *history { return loadHistory(ctx, dir) })
		var before, after wslog.Held
		_, before.Tree = dir.State.LastCheckpoint()
		if options.From != "" || options.To != "" && !dir.State.HasLineage() {
			if before, err = history().tree(ctx, options.From, wslog.Held{}); err != nil {
				return err
			}
		}
		if options.To != "" {
			after, err = history().tree(ctx, options.To, before)
			diff = w.newDiff(dir, before.Tree, after.Tree, paths)
			return err
		}
		if err := cmp.Or(w.needRoot(), dir.CheckRestored()); err != nil { // its ignore rules may not be there yet
			return err
		}
		look := dir.LookAtSource
		if options.CountPrivate {
			look = dir.Look
		}
		sight, err := look(ctx, func() (wslog.State, error) { return history().state, history().err })
		if err != nil {
			return err
		}
		if options.From == "" {
			before.Tree = sight.Marked
		}
		diff = w.newDiff(dir, before.Tree, sight.Tree, paths)
		diff.options.ReadNew = w.readBack
		return nil
	})
	if err != nil {
		return nil, err
	}
	return diff, nil
}

func (w *Workspace) newDiff(dir *workdir.Dir, before, after *listing.Node, paths []string) *Diff {
	return &Diff{compare.Options{Old: before, New: after, Paths: paths, Reader: dir.Log.Reader}}
}

func (w *Workspace) readBack(path string, node *listing.Node) ([]byte, error) {
	root, err := fsys.OpenRoot(w.root)
	if err != nil {
		return nil, err
	}
	defer root.Close()
	return scan.ReadBack(root, path, node)
}

func (d *Diff) files(ctx context.Context, asView bool) ([]patch.File, error) {
	options := d.options
	options.AsView = asView
	return patch.FindRenames(compare.Files(ctx, options), false)
}

// Files returns the changed files in path order, with renames found and lines counted.
func (d *Diff) Files(ctx context.Context) ([]FileDiff, error) {
	patches, err := d.Patches(ctx)
	diffs := make([]FileDiff, len(patches))
	for i := range patches {
		diffs[i] = patches[i].FileDiff
	}
	return diffs, err
}

// Patches is Files, with the means to show each.
func (d *Diff) Patches(ctx context.Context) (_ []Patch, err error) {
	defer explain(&err)
	files, err := d.files(ctx, true)
	if err != nil {
		return nil, err
	}
	diffs := make([]Patch, len(files))
	for i, file := range files {
		diff := &diffs[i].FileDiff
		diffs[i].file = file
		switch {
		case file.Old == nil:
			*diff = FileDiff{Path: Path(file.New.Path), Kind: Added, Size: file.New.Size}
		case file.New == nil:
			*diff = FileDiff{Path: Path(file.Old.Path), Kind: Deleted, OldSize: file.Old.Size}
		default:
			*diff = FileDiff{Path: Path(file.New.Path), Kind: Modified, OldSize: file.Old.Size, Size: file.New.Size}
			if file.Old.Path != file.New.Path {
				diff.Kind, diff.OldPath = Renamed, Path(file.Old.Path)
			}
		}
		if diff.Additions, diff.Deletions, diff.Binary, err = file.Stat(); err != nil {
			return nil, err
		}
	}
	return diffs, nil
}

// WritePatch writes a patch that git apply takes, binary files included. A file
// over 16 MiB is cut from it: the patch says so, and git apply refuses it.
func (d *Diff) WritePatch(ctx context.Context, out io.Writer) (err error) {
	defer explain(&err)
	files, err := d.files(ctx, false)
	for i := 0; i < len(files) && err == nil; i++ {
		if err = patch.Write(out, files[i]); err == nil {
			err = ctx.Err()
		}
	}
	return err
}
