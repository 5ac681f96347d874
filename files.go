package cairn

import (
	"context"
	"crypto/sha256"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/cairn-workspaces/cairn/internal/listing"
	"github.com/cairn-workspaces/cairn/internal/wire"
	"github.com/cairn-workspaces/cairn/internal/workdir"
	"github.com/cairn-workspaces/cairn/internal/wslog"
)

// File is one path of a checkpoint.
type File struct {
	Path    Path      `json:"path"`
	Type    string    `json:"type"` // "file", "directory" or "symlink"
	Class   Class     `json:"class"`
	Mode    string    `json:"mode"` // permission bits, in octal
	Size    int64     `json:"size"`
	ModTime time.Time `json:"modified_at"`
	SHA256  string    `json:"sha256,omitempty"` // of a file
	Target  Path      `json:"target,omitempty"` // of a symlink
}

// ListOptions say what to list. All may be left empty.
type ListOptions struct {
	Ref string // the default is HEAD
	// Paths keep only those files and directories.
	Paths []string
	// With adds private classes to source.
	With []Class
}

// List returns a checkpoint's files, symlinks and empty directories, in path order.
func (w *Workspace) List(ctx context.Context, options ListOptions) (files []File, err error) {
	defer explain(&err)
	paths, err := cleanPaths(options.Paths)
	if err != nil {
		return nil, err
	}
	if err := checkClasses(options.With); err != nil {
		return nil, err
	}
	err = w.read(ctx, func(dir *workdir.Dir) error {
		version, tree, err := loadHistory(ctx, dir).version(ctx, options.Ref)
		if err != nil {
			return err
		}
		for _, path := range paths {
			if tree.Find(path) == nil {
				return errNoPath(path, options.Ref, version)
			}
		}
		files = []File{}
		for path, node := range tree.All() {
			class := Class(node.Class.String())
			if len(node.Children) == 0 && (class == Source || slices.Contains(options.With, class)) &&
				(len(paths) == 0 || slices.ContainsFunc(paths, func(dir string) bool { return listing.Within(path, dir) })) {
				files = append(files, fileOf(path, node))
			}
		}
		return nil
	})
	return files, err
}

func checkClasses(classes []Class) error {
	for _, class := range classes {
		if class != Source && class != Deps && class != State {
			return failf(ErrInvalid, "%q is not a class that is saved; use deps or state", string(class))
		}
	}
	return nil
}

func fileOf(path string, node *listing.Node) File {
	file := File{
		Path: Path(path), Type: node.Kind.String(), Class: Class(node.Class.String()), Mode: fmt.Sprintf("%04o", node.Mode),
		Size: node.Size, ModTime: time.Unix(0, node.MTime).UTC(), Target: Path(node.Target),
	}
	if node.IsFile() {
		file.SHA256 = node.Hash.String()
	}
	return file
}

func errNoPath(path, ref string, version wslog.Version) error {
	if version.Thinned {
		return fmt.Errorf("checkpoint %d has no %s, or has it no more: %w", version.Checkpoint.Number, Path(path), workdir.ErrThinned)
	}
	if ref == "" {
		ref = wslog.Head
	}
	return failf(ErrNotFound, "there is no %s in checkpoint %q; `cairn ls --all` lists its paths", Path(path), ref)
}

// Cat writes a file of a checkpoint, of any class, or a symlink's target. An empty
// ref is HEAD. Each part is checked against its hash before it is written.
func (w *Workspace) Cat(ctx context.Context, ref, path string, out io.Writer) (file *File, err error) {
	defer explain(&err)
	if path, err = cleanPath(path); err != nil {
		return nil, err
	}
	err = w.read(ctx, func(dir *workdir.Dir) error {
		version, tree, err := loadHistory(ctx, dir).version(ctx, ref)
		if err != nil {
			return err
		}
		node := tree.Find(path)
		if node == nil {
			return errNoPath(path, ref, version)
		}
		file = new(fileOf(path, node))
		return copyContent(ctx, dir.Log, out, path, node)
	})
	if err != nil {
		return nil, err
	}
	return file, nil
}

func copyContent(ctx context.Context, log *wslog.Log, out io.Writer, path string, node *listing.Node) error {
	switch node.Kind {
	case listing.Dir:
		return failf(ErrInvalid, "%s is a directory; `cairn ls` lists it", Path(path+"/"))
	case listing.Symlink:
		_, err := io.WriteString(out, node.Target)
		return err
	}
	whole := sha256.New()
	if err := log.Copy(ctx, io.MultiWriter(out, whole), node.Pieces); err != nil {
		return err
	}
	if wire.Hash(whole.Sum(nil)) != node.Hash {
		return wire.Corruptf("the pieces of %s do not add up to its hash", Path(path))
	}
	return nil
}
