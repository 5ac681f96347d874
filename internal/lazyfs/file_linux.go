package lazyfs

import (
	"context"
	"errors"
	"io"
	"syscall"

	"github.com/hanwen/go-fuse/v2/fs"
	"github.com/hanwen/go-fuse/v2/fuse"
	"golang.org/x/sys/unix"

	"github.com/cairn-workspaces/cairn/internal/fsys"
)

// passedFlags are those of an open that mean something to the file beneath. The kernel
// sees to O_APPEND itself.
const passedFlags = unix.O_ACCMODE | unix.O_TRUNC | unix.O_EXCL | unix.O_SYNC | unix.O_DSYNC

var (
	_ fs.NodeOpener    = (*node)(nil)
	_ fs.FileReader    = (*listedFile)(nil)
	_ fs.FileGetattrer = (*listedFile)(nil)
	_ fs.FileReleaser  = (*listedFile)(nil)
)

// Open implements fs.NodeOpener.
func (n *node) Open(ctx context.Context, flags uint32) (fs.FileHandle, uint32, syscall.Errno) {
	if flags&(unix.O_WRONLY|unix.O_RDWR|unix.O_TRUNC) != 0 {
		if errno := n.admit(ctx, n.cache); errno != 0 {
			return nil, 0, errno
		}
	} else if file, errno := n.openListed(ctx); file != nil || errno != 0 {
		return file, fuse.FOPEN_KEEP_CACHE | fuse.FOPEN_NOFLUSH, errno
	}
	file, err := n.openReal(int(flags & passedFlags &^ unix.O_EXCL))
	if err != nil {
		return nil, 0, fs.ToErrno(err)
	}
	return fs.NewLoopbackFile(int(file)), 0, 0
}

// openReal opens the node on the disk. ESTALE has the kernel look its name up again.
func (n *node) openReal(flags int) (file fsys.File, err error) {
	err = n.at(n.path(), func(dir fsys.Dir, name string) error {
		fd, err := unix.Openat(int(dir), name, flags|unix.O_CLOEXEC|unix.O_NOFOLLOW|unix.O_NONBLOCK, 0)
		if err != nil {
			return err
		}
		var st unix.Stat_t
		if file = fsys.File(fd); unix.Fstat(fd, &st) != nil || !n.is(&st) {
			_ = file.Close()
			return unix.ESTALE
		}
		return nil
	})
	return file, err
}

// listedFile was opened before the mount was complete.
type listedFile struct {
	node *node
	path string
	disk fsys.File // or -1; the mount's change guards it
}

// openListed returns no file and no error if the disk is to be asked instead.
func (n *node) openListed(ctx context.Context) (fs.FileHandle, syscall.Errno) {
	n.change.RLock()
	listed := n.isListed()
	n.change.RUnlock()
	if !listed {
		return nil, 0
	}
	ctx, cancel := whileCallerLives(ctx)
	defer cancel()
	file := &listedFile{node: n, path: n.path()}
	var err error
	file.disk, err = n.source.Open(ctx, file.path)
	n.change.RLock()
	defer n.change.RUnlock()
	switch {
	case n.complete:
		file.close()
		return nil, 0
	case err != nil:
		return nil, unix.EIO
	}
	n.reading.Store(file, nil)
	return file, 0
}

// goToDisk makes it the file that has arrived, before anyone can replace that.
func (f *listedFile) goToDisk() {
	if arrived, err := f.node.openReal(unix.O_RDONLY); err == nil {
		f.close()
		f.disk = arrived
	}
}

func (f *listedFile) close() {
	if f.disk >= 0 {
		_ = f.disk.Close()
	}
}

// Read implements fs.FileReader.
func (f *listedFile) Read(ctx context.Context, into []byte, offset int64) (fuse.ReadResult, syscall.Errno) {
	if result, errno := f.readDisk(into, offset); result != nil || errno != 0 {
		return result, errno
	}
	ctx, cancel := whileCallerLives(ctx)
	defer cancel()
	listed := into[:max(min(int64(len(into)), f.node.listed.Size-offset), 0)]
	if f.node.source.ReadAt(ctx, f.path, listed, offset) == nil {
		return fuse.ReadResultData(listed), 0
	}
	if result, _ := f.readDisk(into, offset); result != nil { // it has arrived meanwhile
		return result, 0
	}
	return nil, unix.EIO
}

func (f *listedFile) readDisk(into []byte, offset int64) (fuse.ReadResult, syscall.Errno) {
	f.node.change.RLock()
	defer f.node.change.RUnlock()
	if f.disk < 0 {
		return nil, 0
	}
	n, err := f.disk.ReadAt(into, offset)
	if err != nil && !errors.Is(err, io.EOF) {
		return nil, fs.ToErrno(err)
	}
	return fuse.ReadResultData(into[:n]), 0
}

// Getattr is called by the node's, which shares the mount's change.
func (f *listedFile) Getattr(_ context.Context, out *fuse.AttrOut) syscall.Errno {
	var st unix.Stat_t
	if unix.Fstat(int(f.disk), &st) == nil {
		f.node.describeReal(&st, &out.Attr)
	} else {
		f.node.describeListed(&out.Attr)
	}
	return 0
}

// Release implements fs.FileReleaser.
func (f *listedFile) Release(context.Context) syscall.Errno {
	f.node.change.RLock()
	defer f.node.change.RUnlock()
	f.node.reading.Delete(f)
	f.close()
	return 0
}
