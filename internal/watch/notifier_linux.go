package watch

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"
	"time"

	"golang.org/x/sys/unix"

	"github.com/cairn-workspaces/cairn/internal/fsys"
	"github.com/cairn-workspaces/cairn/internal/listing"
)

const (
	// Opens count because a file that is mapped is written with no further event.
	fileEvents = unix.IN_MODIFY | unix.IN_ATTRIB | unix.IN_OPEN | unix.IN_CLOSE | unix.IN_DONT_FOLLOW
	dirEvents  = fileEvents | unix.IN_CREATE | unix.IN_DELETE | unix.IN_MOVE | unix.IN_MOVE_SELF | unix.IN_ONLYDIR | unix.IN_EXCL_UNLINK

	// batch is how long events may gather before they are read.
	batch = 5 * time.Millisecond
)

// notifier is an inotify instance. Its watcher's lock guards it.
type notifier struct {
	*Watcher
	fd      int
	events  *os.File
	targets map[int32]*target
	top     int32 // the watch on the root
	round   int   // counts full scans
	room    int   // for watches on files
	visits  int
	buffer  [64 << 10]byte
}

// target is a watched inode.
type target struct {
	paths []string // a directory has one
	isDir bool
	round int
}

func newNotifier(w *Watcher) (*notifier, error) {
	fd, err := unix.InotifyInit1(unix.IN_CLOEXEC | unix.IN_NONBLOCK)
	if err != nil {
		return nil, fmt.Errorf("start inotify: %w", err)
	}
	n := &notifier{Watcher: w, fd: fd, events: os.NewFile(uintptr(fd), "inotify"), targets: map[int32]*target{}}
	// Watches are rationed by user, and the project's own tools need some too.
	limit, _ := os.ReadFile("/proc/sys/fs/inotify/max_user_watches")
	n.room, _ = strconv.Atoi(string(bytes.TrimSpace(limit)))
	n.room /= 4
	raw, err := n.events.SyscallConn()
	if err != nil {
		return nil, err
	}
	go func() {
		_ = raw.Read(func(uintptr) (closed bool) {
			time.Sleep(batch)
			w.mu.Lock()
			defer w.mu.Unlock()
			if closed = w.kernel != n; !closed {
				n.drain()
			}
			return closed
		})
	}()
	return n, nil
}

// close does not wait for the reader, which may be waiting for the lock.
func (n *notifier) close() { go func() { _ = n.events.Close() }() }

func (n *notifier) drain() {
	for {
		size, err := unix.Read(n.fd, n.buffer[:])
		if errors.Is(err, unix.EINTR) {
			continue
		}
		if err != nil {
			if !errors.Is(err, unix.EAGAIN) {
				n.note("", true)
			}
			return
		}
		for events := n.buffer[:size]; len(events) > 0; {
			end := unix.SizeofInotifyEvent + int(binary.NativeEndian.Uint32(events[12:]))
			n.handle(int32(binary.NativeEndian.Uint32(events)), binary.NativeEndian.Uint32(events[4:]), bytes.TrimRight(events[unix.SizeofInotifyEvent:end], "\x00"))
			events = events[end:]
		}
	}
}

func (n *notifier) handle(wd int32, mask uint32, name []byte) {
	const use = unix.IN_OPEN | unix.IN_CLOSE
	isDir, at := mask&unix.IN_ISDIR != 0, n.targets[wd]
	switch {
	case mask&(unix.IN_Q_OVERFLOW|unix.IN_UNMOUNT) != 0:
		n.note("", true)
	case at == nil, isDir && mask&use != 0:
	case mask&unix.IN_IGNORED != 0:
		n.forget(wd)
		if at.isDir && at.paths[0] == "" {
			n.note("", true)
		}
	case !at.isDir:
		for _, path := range at.paths {
			n.touch(path, mask)
		}
	case len(name) == 0: // any directory but the root is also told of by its parent
		if at.paths[0] == "" && mask&unix.IN_MOVE_SELF != 0 {
			n.note("", true)
		}
	case isDir:
		n.note(listing.Join(at.paths[0], string(name)), true)
	default:
		n.touch(listing.Join(at.paths[0], string(name)), mask)
	}
}

func (n *notifier) touch(path string, mask uint32) {
	switch {
	case mask&unix.IN_OPEN != 0:
		n.open[path]++
		return
	case mask&unix.IN_CLOSE != 0 && n.open[path] > 1:
		n.open[path]--
	case mask&(unix.IN_CLOSE|unix.IN_DELETE|unix.IN_MOVED_FROM) != 0:
		delete(n.open, path)
	}
	if mask&unix.IN_CLOSE_NOWRITE == 0 {
		n.note(path, false)
	}
}

func (n *notifier) forget(wd int32) {
	if !n.targets[wd].isDir {
		n.room++
	}
	delete(n.targets, wd)
}

// add watches a path, and reports whether it was watched under that path already.
func (n *notifier) add(path string, isDir bool, events uint32) (known bool, err error) {
	// A scan causes events itself, faster than the reader may get to run.
	if n.visits++; n.visits%128 == 0 {
		n.drain()
	}
	wd, err := unix.InotifyAddWatch(n.fd, n.root+"/"+path, events)
	if err != nil {
		return false, err
	}
	at := n.targets[int32(wd)]
	switch {
	case at == nil && !isDir && n.room <= 0:
		_, _ = unix.InotifyRmWatch(n.fd, uint32(wd)) // only adding it shows whether it is new
		return false, unix.ENOSPC
	case at == nil:
		at = &target{isDir: isDir}
		if n.targets[int32(wd)] = at; !isDir {
			n.room--
		}
	case isDir && !at.isDir: // it took a file's place just as that was to be watched
		at.isDir, at.paths = true, nil
		n.room++
	}
	at.round = n.round
	if path == "" && n.top != int32(wd) { // no event tells of a move of a directory above
		n.top, at.paths = int32(wd), nil
	}
	if known = slices.Contains(at.paths, path); !known && isDir {
		at.paths = []string{path}
	} else if !known {
		at.paths = append(at.paths, path)
	}
	return known, nil
}

func (n *notifier) directory(dir fsys.Dir, path string) (watched bool) {
	watched, err := n.add(path, true, dirEvents)
	switch {
	case fsys.IsGone(err), errors.Is(err, unix.EACCES): // it has changed since it was opened
		n.note(path, true)
	case errors.Is(err, unix.ENOSPC):
		n.poll(errors.New("the inotify watches ran out; raise fs.inotify.max_user_watches"))
	case err != nil:
		n.poll(fmt.Errorf("watch %q: %w", path, err))
	case !watched && !dir.IsLocal():
		n.poll(fmt.Errorf("%q is on a filesystem that others can write unseen", n.root+"/"+path))
	}
	return watched
}

// file watches a file itself, which shows writes under any of its names.
func (n *notifier) file(path string) (watched, known bool) {
	known, err := n.add(path, false, fileEvents|unix.IN_MASK_ADD)
	if err == nil && !known && n.hints != nil {
		n.hints.Add(path, false) // it was looked at before it was watched
	}
	return err == nil, known
}

// dropUnvisited ends the watches that a full scan had no use for.
func (n *notifier) dropUnvisited() {
	for wd, at := range n.targets {
		if at.round != n.round {
			_, _ = unix.InotifyRmWatch(n.fd, uint32(wd))
			n.forget(wd)
		}
	}
}
