package cairn

import (
	"bytes"
	"context"
	"io"

	"github.com/cairn-workspaces/cairn/internal/gitview"
	"github.com/cairn-workspaces/cairn/internal/listing"
	"github.com/cairn-workspaces/cairn/internal/patch"
	"github.com/cairn-workspaces/cairn/internal/workdir"
)

// Tree is the source of one save. Nothing private can be reached through it, nor told
// from a path that does not exist.
type Tree struct {
	// Checkpoint is the save, or the last one before it.
	Checkpoint Checkpoint
	tree       *listing.Node
	dir        *workdir.Dir
}

// Tree returns the source of a ref. An empty ref is HEAD.
func (w *Workspace) Tree(ctx context.Context, ref string) (source *Tree, err error) {
	defer explain(&err)
	err = w.read(ctx, func(dir *workdir.Dir) error {
		h := loadHistory(ctx, dir)
		version, tree, err := h.version(ctx, ref)
		source = &Tree{Checkpoint: labelsOf(h.state).checkpoint(version.Checkpoint), tree: tree, dir: dir}
		return err
	})
	if err != nil {
		return nil, err
	}
	return source, nil
}

func (s *Tree) find(path string) (string, *listing.Node, error) {
	path, err := cleanPath(path)
	if err != nil {
		return "", nil, err
	}
	for at := path; at != ""; at, _ = listing.Split(at) {
		if !gitview.Shows(s.tree.Find(at)) {
			return "", nil, failf(ErrNotFound, "the source of checkpoint %d has no %s", s.Checkpoint.Number, Path(path))
		}
	}
	return path, s.tree.Find(path), nil
}

// Stat describes a path. The empty path is the top directory.
func (s *Tree) Stat(path string) (File, error) {
	path, node, err := s.find(path)
	if err != nil {
		return File{}, err
	}
	return fileOf(path, node), nil
}

// ReadDir returns what a directory holds, by name.
func (s *Tree) ReadDir(path string) ([]File, error) {
	path, node, err := s.find(path)
	if err != nil {
		return nil, err
	}
	if !node.IsDir() {
		return nil, failf(ErrInvalid, "%s is not a directory", Path(path))
	}
	files := []File{}
	for _, child := range node.Children {
		if gitview.Shows(child) {
			files = append(files, fileOf(listing.Join(path, child.Name), child))
		}
	}
	return files, nil
}

// Copy writes a file, or a symlink's target.
func (s *Tree) Copy(ctx context.Context, out io.Writer, path string) (err error) {
	defer explain(&err)
	path, node, err := s.find(path)
	if err != nil {
		return err
	}
	return copyContent(ctx, s.dir.Log, out, path, node)
}

// Describe returns the checkpoint that a ref is, or follows. An empty ref is HEAD.
func (w *Workspace) Describe(ctx context.Context, ref string) (checkpoint *Checkpoint, err error) {
	defer explain(&err)
	err = w.readRows(ctx, func(dir *workdir.Dir) error {
		h := loadHistory(ctx, dir)
		row, err := h.row(ctx, ref)
		if err == nil {
			checkpoint = new(labelsOf(h.state).checkpoint(row))
		}
		return err
	})
	return checkpoint, err
}

// Private counts the private paths that differ.
func (d *Diff) Private() (deps, state int) {
	changes := changesOf(d.options.Old, d.options.New)
	return changes.Deps, changes.State
}

// Patch is the change to one file, for showing. Its content is fetched when a method
// needs it, and those of one diff are for one goroutine at a time.
type Patch struct {
	FileDiff
	file patch.File
}

// Text returns the patch as git would print it, with an LFS file taken as binary. It is
// empty if there is no text to show.
func (p Patch) Text() (_ string, err error) {
	defer explain(&err)
	var text bytes.Buffer
	if !p.Binary {
		err = patch.Write(&text, p.file)
	}
	return text.String(), err
}

// Sides returns the text before and after. Both are empty for a binary file.
func (p Patch) Sides() (before, after []byte, err error) {
	defer explain(&err)
	if p.Binary {
		return nil, nil, nil
	}
	return p.file.Load()
}

// Empty reports whether no source differs.
func (d *Diff) Empty() bool {
	for range gitview.Changes(d.options.Old, d.options.New) {
		return false
	}
	return true
}
