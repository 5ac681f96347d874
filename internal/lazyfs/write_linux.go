package lazyfs

import (
	"context"
	"errors"
	"syscall"
	"time"

	"github.com/hanwen/go-fuse/v2/fs"
	"github.com/hanwen/go-fuse/v2/fuse"
	"golang.org/x/sys/unix"

	"github.com/cairn-workspaces/cairn/internal/fsys"
	"github.com/cairn-workspaces/cairn/internal/listing"
)

var (
	_ fs.NodeCreater   = (*node)(nil)
	_ fs.NodeMkdirer   = (*node)(nil)
	_ fs.NodeMknoder   = (*node)(nil)
	_ fs.NodeSymlinker = (*node)(nil)
	_ fs.NodeLinker    = (*node)(nil)
	_ fs.NodeUnlinker  = (*node)(nil)
	_ fs.NodeRmdirer   = (*node)(nil)
	_ fs.NodeRenamer   = (*node)(nil)
	_ fs.NodeSetattrer = (*node)(nil)
)

// admit waits until a write may go ahead, which one to a cache may at once.
func (m *Mount) admit(ctx context.Context, cache bool) syscall.Errno {
	if cache {
		return 0
	}
	ctx, cancel := whileCallerLives(ctx)
	defer cancel()
	if m.source.AwaitWrites(ctx) != nil {
		return unix.EIO
	}
	m.written.CompareAndSwap(nil, new(time.Now()))
	return 0
}

// inside calls do with the directory on the disk. If a cache is to go in one that has
// not arrived, that is made. The caller shares change.
func (n *node) inside(do func(dir int) error) error {
	if _, parent := n.Parent(); n.isListed() && parent != nil {
		err := parent.Operations().(*node).inside(func(dir int) error { return unix.Mkdirat(dir, n.name, uint32(n.listed.Mode)|0o700) })
		if err != nil && !errors.Is(err, unix.EEXIST) {
			return err
		}
	}
	return n.at(listing.Join(n.path(), "."), func(dir fsys.Dir, _ string) error { return do(int(dir)) })
}

// make has do create a name, and gives that to the caller.
func (n *node) make(ctx context.Context, name string, out *fuse.EntryOut, do func(dir int) error) (*fs.Inode, syscall.Errno) {
	if echo := n.echoOf(ctx); echo != nil {
		return echo.invent(ctx, n, out), 0
	}
	if errno := n.admit(ctx, n.isCache(name)); errno != 0 {
		return nil, errno
	}
	n.change.RLock()
	defer n.change.RUnlock()
	if err := n.inside(do); err != nil {
		return nil, fs.ToErrno(err)
	}
	n.RmChild(name) // what had the name may have had the same number
	return n.lookupReal(ctx, name, out)
}

// own gives a name that was made without an error to the caller, if that is another user.
func (m *Mount) own(ctx context.Context, dir int, name string, err error) error {
	if caller, _ := fuse.FromContext(ctx); err == nil && caller.Owner != m.owner {
		_ = unix.Fchownat(dir, name, int(caller.Uid), int(caller.Gid), unix.AT_SYMLINK_NOFOLLOW) // only root may
	}
	return err
}

// Create implements fs.NodeCreater.
func (n *node) Create(ctx context.Context, name string, flags, mode uint32, out *fuse.EntryOut) (*fs.Inode, fs.FileHandle, uint32, syscall.Errno) {
	fd := -1
	child, errno := n.make(ctx, name, out, func(dir int) (err error) {
		fd, err = unix.Openat(dir, name, int(flags&passedFlags)|unix.O_CREAT|unix.O_EXCL|unix.O_CLOEXEC, mode)
		if errors.Is(err, unix.EEXIST) && flags&unix.O_EXCL == 0 { // the kernel has yet to check who may open it
			return unix.ESTALE
		}
		return n.own(ctx, dir, name, err)
	})
	if errno != 0 {
		_ = unix.Close(fd)
		return nil, nil, 0, errno
	}
	return child, fs.NewLoopbackFile(fd), 0, 0
}

// Mkdir implements fs.NodeMkdirer.
func (n *node) Mkdir(ctx context.Context, name string, mode uint32, out *fuse.EntryOut) (*fs.Inode, syscall.Errno) {
	return n.make(ctx, name, out, func(dir int) error { return n.own(ctx, dir, name, unix.Mkdirat(dir, name, mode)) })
}

// Mknod implements fs.NodeMknoder.
func (n *node) Mknod(ctx context.Context, name string, mode, device uint32, out *fuse.EntryOut) (*fs.Inode, syscall.Errno) {
	return n.make(ctx, name, out, func(dir int) error { return n.own(ctx, dir, name, unix.Mknodat(dir, name, mode, int(device))) })
}

// Symlink implements fs.NodeSymlinker.
func (n *node) Symlink(ctx context.Context, target, name string, out *fuse.EntryOut) (*fs.Inode, syscall.Errno) {
	return n.make(ctx, name, out, func(dir int) error { return n.own(ctx, dir, name, unix.Symlinkat(target, dir, name)) })
}

// Link implements fs.NodeLinker.
func (n *node) Link(ctx context.Context, target fs.InodeEmbedder, name string, out *fuse.EntryOut) (*fs.Inode, syscall.Errno) {
	original := target.(*node)
	if errno := n.admit(ctx, original.cache); errno != 0 {
		return nil, errno
	}
	return n.make(ctx, name, out, func(dir int) error {
		return n.at(original.path(), func(from fsys.Dir, fromName string) error { return fsys.Dir(dir).Link(from, fromName, name) })
	})
}

// Unlink implements fs.NodeUnlinker.
func (n *node) Unlink(ctx context.Context, name string) syscall.Errno { return n.remove(ctx, name, 0) }

// Rmdir implements fs.NodeRmdirer.
func (n *node) Rmdir(ctx context.Context, name string) syscall.Errno {
	return n.remove(ctx, name, unix.AT_REMOVEDIR)
}

func (n *node) remove(ctx context.Context, name string, flags int) syscall.Errno {
	if n.echoOf(ctx) != nil {
		return 0
	}
	errno := n.alter(ctx, n.isCache(name), func(dir int) error { return unix.Unlinkat(dir, name, flags) })
	if errno == 0 && n == n.top && n.isEmpty() { // the directory itself is next, and no mount point can be removed
		_ = n.Detach()
	}
	return errno
}

func (n *node) isEmpty() bool {
	const dots = 2
	entries, err := n.entries()
	return err == nil && len(entries) == dots
}

func (n *node) alter(ctx context.Context, cache bool, do func(dir int) error) syscall.Errno {
	if errno := n.admit(ctx, cache); errno != 0 {
		return errno
	}
	n.change.RLock()
	defer n.change.RUnlock()
	return fs.ToErrno(n.inside(do))
}

// Rename implements fs.NodeRenamer.
func (n *node) Rename(ctx context.Context, name string, newParent fs.InodeEmbedder, newName string, flags uint32) syscall.Errno {
	to := newParent.(*node)
	return n.alter(ctx, n.isCache(name) && to.isCache(newName), func(from int) error {
		return to.inside(func(dir int) error { return unix.Renameat2(from, name, dir, newName, uint(flags)) })
	})
}

// Setattr implements fs.NodeSetattrer.
func (n *node) Setattr(ctx context.Context, file fs.FileHandle, in *fuse.SetAttrIn, out *fuse.AttrOut) syscall.Errno {
	if n.echoOf(ctx) != nil {
		return n.Getattr(ctx, file, out)
	}
	if errno := n.admit(ctx, n.cache); errno != 0 {
		return errno
	}
	if open, ok := file.(fs.FileSetattrer); ok {
		return open.Setattr(ctx, in, out)
	}
	held, err := n.openReal(unix.O_PATH)
	if err != nil {
		return fs.ToErrno(err)
	}
	defer func() { _ = held.Close() }()
	if err := setAttributes(handlePath(fsys.Dir(held)), in); err != nil {
		return fs.ToErrno(err)
	}
	return n.Getattr(ctx, nil, out)
}

// setAttributes takes the path of a handle, which leads no further if that is on a symlink.
func setAttributes(path string, in *fuse.SetAttrIn) (err error) {
	if mode, set := in.GetMode(); set {
		err = unix.Chmod(path, mode)
	}
	user, setUser := in.GetUID()
	if group, setGroup := in.GetGID(); err == nil && (setUser || setGroup) {
		err = unix.Chown(path, int(int32(user)), int(int32(group)))
	}
	if size, set := in.GetSize(); err == nil && set {
		err = unix.Truncate(path, int64(size))
	}
	timeOf := func(moment time.Time, set bool) unix.Timespec {
		if !set {
			return unix.Timespec{Nsec: unix.UTIME_OMIT}
		}
		return unix.NsecToTimespec(moment.UnixNano())
	}
	if err == nil {
		err = unix.UtimesNano(path, []unix.Timespec{timeOf(in.GetATime()), timeOf(in.GetMTime())})
	}
	return err
}
