package apply

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/cairn-workspaces/cairn/internal/fsys"
	"github.com/cairn-workspaces/cairn/internal/listing"
	"github.com/cairn-workspaces/cairn/internal/pack"
	"github.com/cairn-workspaces/cairn/internal/scan"
	"github.com/cairn-workspaces/cairn/internal/wire"
)

const (
	ownerAll       = 0o700
	ownerReadWrite = 0o600
)

// write creates everything that is new. Directories are made while the first
// blocks are on their way.
func (r *run) write(ctx context.Context) error {
	group, writing := errgroup.WithContext(ctx)
	ready := make(chan struct{})
	group.Go(func() error {
		if r.InPlace {
			if err := r.announce(); err != nil {
				return err
			}
		}
		for _, level := range r.newDirs {
			if err := r.each(writing, len(level), func(c *fsys.Cursor, i int) error { return r.makeDir(c, &level[i]) }); err != nil {
				return err
			}
		}
		if err := r.each(writing, len(r.blanks), func(c *fsys.Cursor, i int) error { return r.makeBlank(c, r.blanks[i]) }); err != nil {
			return err
		}
		close(ready)
		return nil
	})
	group.Go(func() error {
		if r.Copy != nil {
			return nil
		}
		return r.Reader.Fetch(writing, r.wants.Blocks, func(block pack.Fetched) error {
			select {
			case <-ready:
				return r.permitted(func() error { return r.writeBlock(r.cursors[block.Worker], block) })
			case <-writing.Done():
				return writing.Err()
			}
		})
	})
	if err := group.Wait(); err != nil {
		return err
	}
	if r.Copy != nil {
		return r.copyFiles(ctx)
	}
	return r.each(ctx, len(r.large), func(c *fsys.Cursor, i int) error {
		return r.fill(c, r.large[i], fsys.Dir.Reopen, func(file fsys.File) error { return checkWhole(file, r.large[i].node) })
	})
}

// copyFiles starts with the largest files, so that none is left running alone at the end.
func (r *run) copyFiles(ctx context.Context) error {
	const large = 4 << 20
	var first []*item
	rest := slices.DeleteFunc(r.copies, func(here *item) bool {
		if here.node.Size > large {
			first = append(first, here)
		}
		return here.node.Size > large
	})
	files := slices.Concat(first, rest)
	return r.each(ctx, len(files), func(c *fsys.Cursor, i int) error {
		here := files[i]
		defer r.Progress.Add(0, here.node.Size)
		return r.fill(c, here, here.create, func(file fsys.File) error { return r.Copy(slices.Index(r.cursors, c), here.path, here.node, file) })
	})
}

func (r *run) makeDir(c *fsys.Cursor, here *item) error {
	dir, name, err := c.Parent(here.at)
	if err == nil {
		err = dir.Mkdir(name, here.node.Mode|ownerAll)
	}
	return r.createFailure(c, here, err)
}

func (r *run) makeBlank(c *fsys.Cursor, here *item) error {
	node := here.node
	if node.Kind == listing.File && !isLarge(node) {
		return r.writeWhole(c, here, nil)
	}
	dir, name, err := c.Parent(here.at)
	switch {
	case err != nil:
	case node.Kind == listing.Symlink:
		if err = dir.Symlink(node.Target, name); err == nil {
			err = setSymlinkTime(dir, name, node)
		}
		r.Progress.Add(1, 0)
	default:
		var file fsys.File
		if file, err = dir.Create(name, ownerReadWrite); err == nil {
			err = cmp.Or(file.Truncate(node.Size), file.Close())
		}
	}
	return r.createFailure(c, here, err)
}

func setSymlinkTime(dir fsys.Dir, name string, node *listing.Node) error {
	if err := dir.SetTime(name, node.MTime); err != nil {
		return err
	}
	info, err := dir.Stat(name)
	node.Stamp = scan.StampOf(info)
	return err
}

// writeBlock writes every piece that a block holds.
func (r *run) writeBlock(c *fsys.Cursor, block pack.Fetched) error {
	uses, bytes := r.wants.Uses[block.Index], 0
	if slices.ContainsFunc(uses, func(u use) bool { return u.file.node.IsText() }) {
		r.Reader.Cache.Put(&r.wants.Blocks[block.Index], block.Frame)
	}
	for len(uses) > 0 {
		// Chunks that follow each other in the block and in their file make one write.
		first, size := uses[0], uint32(0)
		for len(uses) > 0 && uses[0].file == first.file && uses[0].offset == first.offset+int64(size) && uses[0].piece.Offset == first.piece.Offset+size {
			if err := uses[0].check(block.Content); err != nil {
				return failure("restore", first.file.path, r.Reader.Damaged(first.piece.Block.Object, err))
			}
			size, uses = size+uses[0].piece.Size, uses[1:]
		}
		content := block.Content[first.piece.Offset : first.piece.Offset+size]
		var err error
		if isLarge(first.file.node) {
			err = failure("write", first.file.path, writePart(c, first.file.at, content, first.offset))
		} else {
			err = r.writeWhole(c, first.file, content)
		}
		if err != nil {
			return err
		}
		bytes += len(content)
	}
	r.Progress.Add(0, int64(bytes))
	return nil
}

// check proves that a block holds a piece. The block has matched its own hash, so its
// bytes are those that were saved. Source is hashed again piece by piece, so that no
// writer can have one thing shown in a diff and another restored. Nothing is shown of
// the other classes, and hashing them would add a tenth to a cold start.
func (u use) check(block []byte) (err error) {
	if u.file.node.Class == pack.Source || !u.piece.Fits(block) {
		_, err = u.piece.Cut(block)
	}
	return err
}

// checkWhole does the same for a file of several pieces, whose own hash is what a diff goes by.
func checkWhole(file fsys.File, node *listing.Node) error {
	if !node.IsText() {
		return nil
	}
	hash, err := scan.HashOf(file, node.Size)
	if err == nil && hash != node.Hash {
		err = wire.Corruptf("its pieces do not add up to its hash")
	}
	return err
}

func writePart(c *fsys.Cursor, path string, content []byte, offset int64) error {
	dir, name, err := c.Parent(path)
	if err != nil {
		return err
	}
	file, err := dir.Reopen(name)
	if err != nil {
		return err
	}
	_, err = file.WriteAt(content, offset)
	return cmp.Or(err, file.Close())
}

func (r *run) writeWhole(c *fsys.Cursor, here *item, content []byte) error {
	return r.fill(c, here, here.create, func(file fsys.File) error {
		_, err := file.WriteAt(content, 0)
		return err
	})
}

func (i *item) create(dir fsys.Dir, name string) (fsys.File, error) {
	return dir.Create(name, i.node.Mode)
}

// fill opens a file, writes it and gives it its mode and time. A file that it
// cannot finish is removed.
func (r *run) fill(c *fsys.Cursor, here *item, open func(fsys.Dir, string) (fsys.File, error), write func(fsys.File) error) error {
	dir, name, err := c.Parent(here.at)
	if err != nil {
		return failure("write", here.path, err)
	}
	file, err := open(dir, name)
	if err != nil {
		return r.createFailure(c, here, err)
	}
	if err = write(file); err == nil {
		err = setMetadata(file, dir, name, here.node)
	}
	if err = cmp.Or(err, file.Close()); err != nil {
		_ = dir.Remove(name)
	}
	r.Progress.Add(1, 0)
	return failure("write", here.path, err)
}

// setMetadata sets a file's mode and mtime, and stamps its node. The stamp is
// proof although it is young, since any write would move the mtime just set.
func setMetadata(file fsys.File, dir fsys.Dir, name string, node *listing.Node) error {
	if err := file.SetTime(dir, name, node.MTime); err != nil {
		return err
	}
	info, err := file.Stat()
	if err == nil && listing.KeptMode(listing.File, info.Mode) != node.Mode { // the umask took some
		if err = file.Chmod(node.Mode); err == nil {
			info, err = file.Stat()
		}
	}
	if info.Size == node.Size {
		node.Stamp = scan.StampOf(info)
	}
	return err
}

// link gives files their other names, or copies them where the disk will not.
func (r *run) link(context.Context) error {
	source, c := fsys.NewCursor(r.Root), r.cursors[0]
	defer source.Close()
	for i := range r.links {
		link := &r.links[i]
		link.node.Size, link.node.Hash = link.to.node.Size, link.to.node.Hash // Copy may have found other content
		from, fromName, err := source.Parent(link.to.at)
		if err != nil {
			return failure("link", link.path, err)
		}
		dir, name, err := c.Parent(link.at)
		if err != nil {
			return failure("link", link.path, err)
		}
		if dir.Link(from, fromName, name) == nil {
			link.node.Stamp = link.to.node.Stamp
			r.Progress.Add(1, 0)
			continue
		}
		err = r.fill(c, &link.item, link.create, func(file fsys.File) error {
			original, err := from.Open(fromName)
			if err != nil {
				return err
			}
			_, err = file.Copy(original, 0, link.node.Size)
			return cmp.Or(err, original.Close())
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// createFailure explains why a name could not be made. If it is taken by another
// name of the listing, the disk folds case or accents.
func (r *run) createFailure(c *fsys.Cursor, here *item, err error) error {
	if !errors.Is(err, fs.ErrExist) {
		return failure("create", here.path, err)
	}
	parent, _ := listing.Split(here.path)
	dir, _, _ := c.Parent(here.at)
	if taken, err := dir.Stat(here.node.Name); err == nil {
		for _, sibling := range r.To.Find(parent).Entries() {
			if info, err := dir.Stat(sibling.Name); err == nil && sibling != here.node && info.Inode == taken.Inode {
				return fmt.Errorf("create both %s and %s: %w", wire.Path(here.path), wire.Path(listing.Join(parent, sibling.Name)), ErrFolded)
			}
		}
	}
	return failure("create", here.path, ErrInTheWay)
}
