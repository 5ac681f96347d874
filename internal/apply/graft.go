package apply

import (
	"cmp"
	"errors"
	"io/fs"
	"slices"

	"github.com/cairn-workspaces/cairn/internal/fsys"
	"github.com/cairn-workspaces/cairn/internal/listing"
	"github.com/cairn-workspaces/cairn/internal/scan"
)

// Graft moves a directory that Run wrote elsewhere on the volume into another, under its
// node's name. It replaces nothing. Where that name is a directory already, it adds the
// paths which that lacks.
func Graft(from fsys.Dir, name string, into fsys.Dir, node *listing.Node) error {
	return into.KeepingTime(func() error { return graft(from, name, into, node, node.Name, true) })
}

// GraftInto is Graft for a directory that is there, and open.
func GraftInto(from fsys.Dir, name string, dir fsys.Dir, node *listing.Node) error {
	return merge(from, name, dir, node, node.Name)
}

func graft(from fsys.Dir, name string, into fsys.Dir, node *listing.Node, path string, top bool) error {
	if node.IsDir() && isReadOnly(node) { // a directory is written to as it moves
		staged, err := from.OpenDir(name)
		if err != nil {
			return failure("move", path, err)
		}
		defer staged.Close()
		_ = fsys.File(staged).Chmod(node.Mode | ownerAll)
		defer func() { _ = fsys.File(staged).Chmod(node.Mode) }()
	}
	err := from.Move(name, into, node.Name)
	if errors.Is(err, fs.ErrNotExist) { // no error, if it is the other side that has been removed
		_, err = from.Stat(name)
	}
	if !errors.Is(err, fs.ErrExist) {
		return failure("move", path, err)
	}
	if !node.IsDir() {
		return nil
	}
	dir, err := into.OpenDir(node.Name)
	if fsys.IsGone(err) {
		return nil
	} else if err != nil {
		return failure("open", path, err)
	}
	defer dir.Close()
	if !top && scan.IsReinstalled(dir, node) {
		return nil
	}
	return merge(from, name, dir, node, path)
}

func merge(from fsys.Dir, name string, dir fsys.Dir, node *listing.Node, path string) error {
	staged, err := from.OpenDir(name)
	if err != nil {
		return failure("move", path, err)
	}
	defer staged.Close()
	names, err := dir.Names()
	if err = cmp.Or(err, fsys.File(staged).Chmod(node.Mode|ownerAll)); err != nil {
		return failure("move", path, err)
	}
	ownFiles := slices.ContainsFunc(names, func(name string) bool {
		info, _ := dir.Stat(name)
		return !info.IsDir()
	})
	for _, child := range node.Children {
		if err := graft(staged, child.Name, dir, child, listing.Join(path, child.Name), false); err != nil {
			return err
		}
	}
	if !ownFiles { // it was made only to hold a cache or a mount; another user's stays as it is
		_, _ = dir.SetTime(".", node.MTime), fsys.File(dir).Chmod(node.Mode)
	}
	return nil
}
