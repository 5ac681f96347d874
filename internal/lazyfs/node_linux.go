package lazyfs

import (
	"cmp"
	"context"
	"hash/maphash"
	"os"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/hanwen/go-fuse/v2/fs"
	"github.com/hanwen/go-fuse/v2/fuse"
	"golang.org/x/sys/unix"

	"github.com/cairn-workspaces/cairn/internal/classify"
	"github.com/cairn-workspaces/cairn/internal/fsys"
	"github.com/cairn-workspaces/cairn/internal/listing"
)

// node is a path that the kernel has asked for. It stays the same node when its file
// arrives, so that no watch, lock or working directory notices.
type node struct {
	fs.Inode
	*Mount
	name   string
	listed *listing.Node // nil if it was found on the disk
	cache  bool          // it is a tool's cache, or lies in one

	real atomic.Uint64 // its inode on the disk, once that is known
	size atomic.Uint64 // as last told
}

var (
	_ fs.NodeLookuper       = (*node)(nil)
	_ fs.NodeGetattrer      = (*node)(nil)
	_ fs.NodeStatxer        = (*node)(nil)
	_ fs.NodeStatfser       = (*node)(nil)
	_ fs.NodeReadlinker     = (*node)(nil)
	_ fs.NodeOpendirHandler = (*node)(nil)
)

var seed = maphash.MakeSeed()

// isListed reports whether the listing answers for the node. The caller shares change.
func (n *node) isListed() bool { return n.listed != nil && !n.complete }

// isCache reports whether a name in the directory is one that no save holds.
func (n *node) isCache(name string) bool {
	return n.cache || classify.IsToolCache(n.name, name) && n.listed.Child(name) == nil
}

func (n *node) path() string { return n.Path(n.top.EmbeddedInode()) }

func (n *node) child(name string) *node {
	if child := n.GetChild(name); child != nil {
		return child.Operations().(*node)
	}
	return nil
}

// each visits the node and all that are known below it.
func (n *node) each(visit func(*node)) {
	visit(n)
	for _, child := range n.Children() {
		child.Operations().(*node).each(visit)
	}
}

// at calls do with the directory that holds a path on the disk, and its name there.
func (m *Mount) at(path string, do func(dir fsys.Dir, name string) error) error {
	if path == "" {
		return do(m.beneath, ".")
	}
	cursor := fsys.NewCursor(m.beneath)
	defer cursor.Close()
	dir, name, err := cursor.Parent(path)
	if err != nil {
		return err
	}
	return do(dir, name)
}

func (m *Mount) stat(path string) (st unix.Stat_t, err error) {
	err = m.at(path, func(dir fsys.Dir, name string) error {
		return unix.Fstatat(int(dir), name, &st, unix.AT_SYMLINK_NOFOLLOW)
	})
	return st, err
}

// is reports whether the node stands for what is on the disk under its name.
func (n *node) is(st *unix.Stat_t) bool {
	return n.Mode() == st.Mode&unix.S_IFMT && (n.real.CompareAndSwap(0, st.Ino) || n.real.Load() == st.Ino)
}

func typeOf(listed *listing.Node) uint32 {
	return [...]uint32{listing.File: unix.S_IFREG, listing.Dir: unix.S_IFDIR, listing.Symlink: unix.S_IFLNK}[listed.Kind]
}

// identify returns the identity of a listed path. The names of one file
// share an inode number, which is beyond those of a disk.
func identify(listed *listing.Node) fs.StableAttr {
	own := maphash.Comparable(seed, listed)
	number := own
	if listed.Link != 0 {
		number = maphash.Comparable(seed, listed.Link)
	}
	return fs.StableAttr{Mode: typeOf(listed), Ino: number>>12 | 1<<52, Gen: own}
}

func (n *node) describeListed(out *fuse.Attr) {
	listed, mtime := n.listed, time.Unix(0, n.listed.MTime)
	out.Mode, out.Size, out.Nlink, out.Owner = typeOf(listed)|uint32(listed.Mode), uint64(listed.Size), 1, n.owner
	if out.SetTimes(&mtime, &mtime, &mtime); listed.Link != 0 {
		out.Nlink = n.names()[listed.Link]
	}
	n.size.Store(out.Size)
}

func (n *node) describeReal(st *unix.Stat_t, out *fuse.Attr) {
	out.Mode, out.Size, out.Nlink, out.Owner = st.Mode, uint64(st.Size), uint32(st.Nlink), fuse.Owner{Uid: st.Uid, Gid: st.Gid}
	out.Blocks, out.Blksize, out.Rdev = uint64(st.Blocks), uint32(st.Blksize), uint32(st.Rdev)
	out.SetTimes(new(time.Unix(st.Atim.Unix())), new(time.Unix(st.Mtim.Unix())), new(time.Unix(st.Ctim.Unix())))
	n.size.Store(out.Size)
}

// Lookup implements fs.NodeLookuper.
func (n *node) Lookup(ctx context.Context, name string, out *fuse.EntryOut) (*fs.Inode, syscall.Errno) {
	if echo := n.echoOf(ctx); echo != nil {
		return echo.lookup(ctx, n, name, out)
	}
	n.change.RLock()
	defer n.change.RUnlock()
	if !n.isListed() || n.isCache(name) {
		return n.lookupReal(ctx, name, out)
	}
	listed := n.listed.Child(name)
	if listed == nil {
		return nil, unix.ENOENT
	}
	child := &node{Mount: n.Mount, name: name, listed: listed}
	child.describeListed(&out.Attr)
	out.SetEntryTimeout(remembered)
	out.SetAttrTimeout(remembered)
	return n.NewInode(ctx, child, identify(listed)), 0
}

func (n *node) lookupReal(ctx context.Context, name string, out *fuse.EntryOut) (*fs.Inode, syscall.Errno) {
	st, err := n.stat(listing.Join(n.path(), name))
	if err != nil {
		return nil, fs.ToErrno(err)
	}
	child := n.child(name)
	if child == nil || !child.is(&st) {
		child = n.newChild(ctx, name, st.Mode, st.Ino)
	}
	child.describeReal(&st, &out.Attr)
	return child.EmbeddedInode(), 0
}

// newChild returns a node for what is on the disk, which may use a number again.
func (n *node) newChild(ctx context.Context, name string, mode uint32, inode uint64) *node {
	child := &node{Mount: n.Mount, name: name, cache: n.isCache(name)}
	child.real.Store(inode)
	id := fs.StableAttr{Mode: mode & unix.S_IFMT, Ino: inode, Gen: n.generations.Add(1)}
	if listed := n.listed.Child(name); listed != nil && typeOf(listed) == id.Mode { // the number that it was listed with
		child.listed, id.Ino = listed, identify(listed).Ino
	}
	n.NewInode(ctx, child, id)
	return child
}

// Getattr implements fs.NodeGetattrer.
func (n *node) Getattr(ctx context.Context, file fs.FileHandle, out *fuse.AttrOut) syscall.Errno {
	n.change.RLock()
	defer n.change.RUnlock()
	if n.isListed() {
		n.describeListed(&out.Attr)
		out.SetTimeout(remembered)
		return 0
	}
	if open, ok := file.(fs.FileGetattrer); ok { // it may have no name any more
		errno := open.Getattr(ctx, out)
		n.size.Store(out.Size)
		return errno
	}
	st, err := n.stat(n.path())
	switch {
	case err == nil && n.is(&st):
		n.describeReal(&st, &out.Attr)
	case err == nil || fsys.IsGone(err):
		n.describeGone(&out.Attr)
	default:
		return fs.ToErrno(err)
	}
	return 0
}

// describeGone is for a node that someone holds, and whose path has been removed or replaced.
func (n *node) describeGone(out *fuse.Attr) {
	out.Mode, out.Size, out.Nlink, out.Owner = n.Mode()|0o755, n.size.Load(), 1, n.owner
}

// Statx has the kernel use Getattr instead.
func (*node) Statx(context.Context, fs.FileHandle, uint32, uint32, *fuse.StatxOut) syscall.Errno {
	return unix.ENOSYS
}

// Statfs implements fs.NodeStatfser.
func (n *node) Statfs(_ context.Context, out *fuse.StatfsOut) syscall.Errno {
	var st syscall.Statfs_t
	err := syscall.Fstatfs(int(n.beneath), &st)
	out.FromStatfsT(&st)
	return fs.ToErrno(err)
}

// Readlink implements fs.NodeReadlinker.
func (n *node) Readlink(context.Context) ([]byte, syscall.Errno) {
	n.change.RLock()
	defer n.change.RUnlock()
	if n.isListed() {
		return []byte(n.listed.Target), 0
	}
	var target string
	err := n.at(n.path(), func(dir fsys.Dir, name string) (err error) {
		target, err = dir.Readlink(name)
		return err
	})
	return []byte(target), fs.ToErrno(err)
}

// OpendirHandle implements fs.NodeOpendirHandler.
func (n *node) OpendirHandle(context.Context, uint32) (fs.FileHandle, uint32, syscall.Errno) {
	n.openDirs.Add(1)
	return &openDir{node: n}, 0, 0
}

// entries returns what a directory holds now.
func (n *node) entries() ([]fuse.DirEntry, error) {
	n.change.RLock()
	defer n.change.RUnlock()
	entries := []fuse.DirEntry{{Name: ".", Mode: unix.S_IFDIR, Ino: n.StableAttr().Ino}, {Name: "..", Mode: unix.S_IFDIR, Ino: 1}}
	if n.isListed() {
		for _, child := range n.listed.Children {
			entries = append(entries, fuse.DirEntry{Name: child.Name, Mode: typeOf(child), Ino: identify(child).Ino})
		}
	}
	err := n.at(n.path(), func(parent fsys.Dir, name string) error {
		dir, err := parent.OpenDir(name)
		if err != nil {
			return err
		}
		defer dir.Close()
		names, err := dir.Names()
		for _, name := range names {
			if info, err := dir.Stat(name); err == nil && (!n.isListed() || n.isCache(name)) {
				entries = append(entries, fuse.DirEntry{Name: name, Mode: info.Mode, Ino: info.Inode})
			}
		}
		return err
	})
	if n.isListed() && os.IsNotExist(err) {
		err = nil
	}
	return entries, err
}

// openDir reads a directory whole, so that the arrival of its files moves no offset.
type openDir struct {
	node    *node
	entries []fuse.DirEntry
	next    uint64
}

// Readdirent implements fs.FileReaddirenter.
func (d *openDir) Readdirent(context.Context) (*fuse.DirEntry, syscall.Errno) {
	if d.entries == nil {
		entries, err := d.node.entries()
		if err != nil {
			return nil, fs.ToErrno(err)
		}
		d.entries = entries
	}
	if d.next >= uint64(len(d.entries)) {
		return nil, 0
	}
	entry := &d.entries[d.next]
	d.next++
	entry.Off = d.next
	return entry, 0
}

// Seekdir implements fs.FileSeekdirer.
func (d *openDir) Seekdir(_ context.Context, offset uint64) syscall.Errno {
	if d.next = offset; offset == 0 {
		d.entries = nil
	}
	return 0
}

// Fsyncdir implements fs.FileFsyncdirer.
func (d *openDir) Fsyncdir(context.Context, uint32) syscall.Errno {
	file, err := d.node.openReal(unix.O_RDONLY)
	if err == nil {
		err = cmp.Or(unix.Fsync(int(file)), file.Close())
	}
	return fs.ToErrno(err)
}

// Releasedir implements fs.FileReleasedirer.
func (d *openDir) Releasedir(context.Context, uint32) { d.node.openDirs.Add(-1) }
