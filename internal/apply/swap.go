package apply

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/cairn-workspaces/cairn/internal/classify"
	"github.com/cairn-workspaces/cairn/internal/fsys"
	"github.com/cairn-workspaces/cairn/internal/listing"
	"github.com/cairn-workspaces/cairn/internal/scan"
	"github.com/cairn-workspaces/cairn/internal/wire"
)

// checkRoom fails, before anything is changed, if something that no listing names
// would stop the swap half way.
func (r *run) checkRoom(ctx context.Context) error {
	return r.each(ctx, len(r.exchanges), func(c *fsys.Cursor, i int) error {
		e := &r.exchanges[i]
		if e.node != nil && e.old.IsDir() {
			return checkOnlyKnown(c, e.path, e.old)
		}
		return nil
	})
}

func checkOnlyKnown(c *fsys.Cursor, path string, known *listing.Node) error {
	parent, name, err := c.Parent(path)
	if err != nil {
		return failure("replace", path, err)
	}
	dir, err := parent.OpenDir(name)
	if err != nil {
		return failure("replace", path, err)
	}
	defer dir.Close()
	names, err := dir.Names()
	for i := 0; i < len(names) && err == nil; i++ {
		if child := known.Child(names[i]); child == nil {
			return failure("replace the directory that holds", listing.Join(path, names[i]), ErrInTheWay)
		} else if child.IsDir() {
			err = checkOnlyKnown(c, listing.Join(path, child.Name), child)
		}
	}
	return err
}

// swap removes what goes, and moves what was staged into place. Removals come
// first, in case the disk takes an old name and a new one for the same.
func (r *run) swap(ctx context.Context) error {
	for _, path := range r.staleIndexes {
		if dir, name, err := r.cursors[0].Parent(path); err == nil {
			_ = dir.Remove(name) // mostly there is none
		}
	}
	for _, removals := range []bool{true, false} {
		for _, c := range r.cursors {
			c.Close() // their directories may be about to move
		}
		err := r.each(ctx, len(r.exchanges), func(c *fsys.Cursor, i int) error {
			if e := &r.exchanges[i]; removals == (e.node == nil) {
				return r.exchange(c, e)
			}
			return nil
		})
		if err != nil {
			return err
		}
	}
	// A rename or a new link moves a file's ctime.
	var moved []item
	for _, e := range r.exchanges {
		if e.node != nil && e.node.Kind != listing.Dir {
			moved = append(moved, e.item)
		}
	}
	for _, link := range r.links {
		moved = append(moved, link.item, link.to)
	}
	for _, here := range moved {
		restamp(r.cursors[0], here)
	}
	return nil
}

func (r *run) exchange(c *fsys.Cursor, e *exchange) error {
	if e.old != nil {
		if err := removeKnown(c, e.path, e.old); err != nil {
			return err
		}
	}
	if e.node == nil {
		return nil
	}
	if err := r.bringBeside(c, e); err != nil {
		return failure("create", e.path, err)
	}
	dir, staged, err := c.Parent(e.at)
	if err == nil {
		err = dir.Rename(staged, e.node.Name)
	}
	return r.createFailure(c, &e.item, err)
}

// bringBeside moves what was staged further up into the directory of its path.
func (r *run) bringBeside(c *fsys.Cursor, e *exchange) error {
	stage, staged := listing.Split(e.at)
	parent, _ := listing.Split(e.path)
	if stage == parent {
		return nil
	}
	above := fsys.NewCursor(r.Root)
	defer above.Close()
	from, err := above.Dir(stage)
	to, toErr := c.Dir(parent)
	if err = cmp.Or(err, toErr); err == nil {
		err = unix.Renameat(int(from), staged, int(to), staged)
	}
	if err == nil {
		e.at = listing.Join(parent, staged)
	}
	return err
}

// removeKnown removes a path if it is what old says. A directory stays if it
// holds anything else.
func removeKnown(c *fsys.Cursor, path string, old *listing.Node) error {
	for _, child := range old.Children {
		if err := removeKnown(c, listing.Join(path, child.Name), child); err != nil {
			return err
		}
	}
	dir, name, err := c.Parent(path)
	if err == nil && old.Kind == listing.Dir {
		if err = dir.RemoveDir(name); errors.Is(err, fs.ErrExist) || errors.Is(err, syscall.EBUSY) { // not empty, or a mount point
			return nil
		}
	} else if err == nil {
		err = removeLeaf(dir, name, old)
	}
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return failure("remove", path, err)
}

// removeLeaf moves a file or symlink aside before it checks it, so that a write
// by name cannot slip in between the check and the removal.
func removeLeaf(dir fsys.Dir, name string, old *listing.Node) error {
	before, err := dir.Stat(name)
	if err != nil {
		return err
	}
	aside := classify.AsidePrefix + wire.NewID().String()
	if err := dir.Rename(name, aside); err != nil {
		return err
	}
	after, err := dir.Stat(aside)
	vouched := scan.StampOf(before) == old.Stamp && after.Inode == before.Inode && after.Digest() == before.Digest()
	if err == nil && (vouched || holds(dir, aside, after, old)) {
		return dir.Remove(aside)
	}
	if dir.Rename(aside, name) != nil {
		return fmt.Errorf("%w, which is now beside it as %s", ErrInTheWay, aside)
	}
	return ErrInTheWay
}

// holds reports whether a file or symlink has a node's content.
func holds(dir fsys.Dir, name string, info fsys.Info, node *listing.Node) bool {
	if node.Kind == listing.Symlink {
		target, err := dir.Readlink(name)
		return err == nil && target == node.Target
	}
	if !info.IsFile() || info.Size != node.Size {
		return false
	}
	file, err := dir.Open(name)
	if err != nil {
		return false
	}
	defer func() { _ = file.Close() }()
	hash, err := scan.HashOf(file, node.Size)
	return err == nil && hash == node.Hash
}

// restamp takes a path's new ctime, if nothing else about it has changed.
func restamp(c *fsys.Cursor, here item) {
	known := here.node.Stamp
	here.node.Stamp = listing.Stamp{}
	if dir, name, err := c.Parent(here.path); err == nil {
		if info, err := dir.Stat(name); err == nil && info.Inode == known.Inode && info.Digest() == known.Rest {
			here.node.Stamp = scan.StampOf(info)
		}
	}
}

// adjust gives files that stay their new mode and time.
func (r *run) adjust(ctx context.Context) error {
	return r.each(ctx, len(r.adjusted), func(c *fsys.Cursor, i int) error {
		e := r.adjusted[i]
		e.node.Stamp = listing.Stamp{}
		dir, name, err := c.Parent(e.path)
		if err != nil {
			return failure("update", e.path, err)
		}
		info, err := dir.Stat(name)
		switch {
		case err != nil:
		case scan.StampOf(info) != e.old.Stamp && !holds(dir, name, info, e.old):
			err = ErrInTheWay
		case e.node.Kind == listing.Symlink:
			err = setSymlinkTime(dir, name, e.node)
		default:
			var file fsys.File
			if file, err = dir.Open(name); err == nil {
				err = cmp.Or(setMetadata(file, dir, name, e.node), file.Close())
			}
		}
		return failure("update", e.path, err)
	})
}

func (r *run) unlockDirs(ctx context.Context) error {
	return r.each(ctx, len(r.unlock), func(c *fsys.Cursor, i int) error {
		return setDirMode(c, r.unlock[i].path, r.unlock[i].node.Mode|ownerAll)
	})
}

// finishDirs sets the modes and times of directories, deepest first, as a mode
// may shut out what lies below.
func (r *run) finishDirs(ctx context.Context) error {
	for _, level := range slices.Backward(r.dirs) {
		err := r.each(ctx, len(level), func(c *fsys.Cursor, i int) error {
			here := level[i]
			dir, name, err := c.Parent(here.path)
			if err != nil {
				return failure("update", here.path, err)
			}
			info, err := dir.Stat(name)
			if err == nil {
				err = dir.SetTime(name, here.node.MTime)
			}
			if err == nil && listing.KeptMode(listing.Dir, info.Mode) != here.node.Mode {
				err = setDirMode(c, here.path, here.node.Mode)
			}
			if errors.Is(err, syscall.EPERM) { // a mount point that is another user's
				return nil
			}
			return failure("update", here.path, err)
		})
		if err != nil {
			return err
		}
	}
	return nil
}

func setDirMode(c *fsys.Cursor, path string, mode uint16) error {
	dir, err := c.Dir(path)
	if err == nil {
		err = fsys.File(dir).Chmod(mode)
	}
	return failure("set the mode of", path, err)
}
