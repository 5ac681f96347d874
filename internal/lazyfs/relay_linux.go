package lazyfs

import (
	"bytes"
	"context"
	"encoding/binary"
	"os"
	"runtime"
	"syscall"

	"github.com/hanwen/go-fuse/v2/fs"
	"github.com/hanwen/go-fuse/v2/fuse"
	"golang.org/x/sys/unix"

	"github.com/cairn-workspaces/cairn/internal/fsys"
	"github.com/cairn-workspaces/cairn/internal/listing"
)

const (
	comes   = unix.IN_CREATE | unix.IN_MOVED_TO
	goes    = unix.IN_DELETE | unix.IN_MOVED_FROM
	changes = unix.IN_MODIFY | unix.IN_ATTRIB | unix.IN_MOVED_TO
)

// relay keeps the watches in a detached mount alive. The kernel tells those only of
// calls that go through the mount, and none do any more. So it watches the same places
// on the disk, and makes a like call in the mount for each event there.
type relay struct {
	*Mount
	inside fsys.Dir // the mount's top
	events *os.File
	dirs   map[int32]*node
}

// echo is a call of the relay's, for which the mount only pretends.
type echo struct {
	thread uint32
	dir    *node
	name   string
	kind   uint32
	absent bool // the name is about to be made
}

// newRelay takes over inside, unless it returns nil as nothing is watched.
func newRelay(m *Mount, inside fsys.Dir) *relay {
	var st unix.Statx_t
	if unix.Statx(int(inside), "", unix.AT_EMPTY_PATH|unix.AT_STATX_DONT_SYNC, 0, &st) != nil {
		return nil
	}
	watched := watchedIn(st.Dev_major, st.Dev_minor)
	if len(watched) == 0 {
		return nil
	}
	fd, err := unix.InotifyInit1(unix.IN_CLOEXEC | unix.IN_NONBLOCK)
	if err != nil {
		return nil
	}
	r := &relay{Mount: m, inside: inside, events: os.NewFile(uintptr(fd), "inotify"), dirs: map[int32]*node{}}
	follow := func(dir *node) {
		if wd, err := unix.InotifyAddWatch(fd, handlePath(m.beneath)+"/"+dir.path(), comes|goes|changes|unix.IN_ONLYDIR|unix.IN_DONT_FOLLOW); err == nil {
			r.dirs[int32(wd)] = dir
		}
	}
	m.top.each(func(n *node) {
		if !watched[n.StableAttr().Ino] {
			return
		}
		if n.IsDir() {
			follow(n)
		}
		if _, parent := n.Parent(); parent != nil {
			follow(parent.Operations().(*node))
		}
	})
	go r.run()
	return r
}

func (r *relay) close() { _ = r.events.Close() }

func (r *relay) run() {
	runtime.LockOSThread() // by which the mount knows its calls
	defer runtime.UnlockOSThread()
	defer r.inside.Close()
	buffer := make([]byte, 16<<10)
	for {
		size, err := r.events.Read(buffer)
		if err != nil {
			return
		}
		for events := buffer[:size]; len(events) > 0; {
			end := unix.SizeofInotifyEvent + int(binary.NativeEndian.Uint32(events[12:]))
			dir, name := r.dirs[int32(binary.NativeEndian.Uint32(events))], bytes.TrimRight(events[unix.SizeofInotifyEvent:end], "\x00")
			if dir != nil && len(name) > 0 {
				r.repeat(dir, string(name), binary.NativeEndian.Uint32(events[4:]))
			}
			events = events[end:]
		}
	}
}

// repeat causes an event in the mount. One that fails is of a place that nobody holds any more.
func (r *relay) repeat(dir *node, name string, mask uint32) {
	defer r.echo.Store(nil)
	path, top := listing.Join(dir.path(), name), int(r.inside)
	call := echo{thread: uint32(unix.Gettid()), dir: dir, name: name, kind: unix.S_IFREG}
	removal := 0
	if mask&unix.IN_ISDIR != 0 {
		call.kind, removal = unix.S_IFDIR, unix.AT_REMOVEDIR
	}
	st, err := r.stat(path)
	known := dir.child(name)
	// The mount may have made the change itself.
	current := err == nil && known != nil && known.listed == nil && known.is(&st)
	if r.echo.Store(&call); mask&changes != 0 {
		_ = unix.UtimesNanoAt(top, path, []unix.Timespec{{Nsec: unix.UTIME_OMIT}, {Nsec: unix.UTIME_NOW}}, unix.AT_SYMLINK_NOFOLLOW)
	}
	switch {
	case current:
	case mask&goes != 0:
		_ = unix.Unlinkat(top, path, removal)
	case mask&comes != 0:
		making := call
		making.absent = true
		r.echo.Store(&making)
		if _ = dir.NotifyEntry(name); call.kind == unix.S_IFDIR {
			_ = unix.Mkdirat(top, path, 0o700)
		} else {
			_ = unix.Mknodat(top, path, unix.S_IFREG|0o600, 0)
		}
	}
}

// echoOf returns the relay's call, if that is what is being served.
func (m *Mount) echoOf(ctx context.Context) *echo {
	if call := m.echo.Load(); call != nil {
		if caller, _ := fuse.FromContext(ctx); caller.Pid == call.thread {
			return call
		}
	}
	return nil
}

// lookup leads to the nodes that are watched, whatever the disk holds by now.
func (e *echo) lookup(ctx context.Context, dir *node, name string, out *fuse.EntryOut) (*fs.Inode, syscall.Errno) {
	child, last := dir.child(name), dir == e.dir && name == e.name
	switch {
	case last && e.absent, !last && child == nil:
		return nil, unix.ENOENT
	case child == nil:
		return e.invent(ctx, dir, out), 0
	}
	var attributes fuse.AttrOut
	errno := child.Getattr(ctx, nil, &attributes)
	out.Attr = attributes.Attr
	return child.EmbeddedInode(), errno
}

// invent returns a node for the name, which stands for nothing on the disk.
func (e *echo) invent(ctx context.Context, dir *node, out *fuse.EntryOut) *fs.Inode {
	const noInode = 1 << 53
	child := dir.newChild(ctx, e.name, e.kind, noInode)
	child.describeGone(&out.Attr)
	return child.EmbeddedInode()
}
