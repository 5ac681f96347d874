package lazyfs

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"log"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hanwen/go-fuse/v2/fs"
	"github.com/hanwen/go-fuse/v2/fuse"
	"golang.org/x/sys/unix"

	"github.com/cairn-workspaces/cairn/internal/fsys"
	"github.com/cairn-workspaces/cairn/internal/listing"
)

const (
	device  = "/dev/fuse"
	subtype = "cairn"
	// remembered is how long the kernel may keep an answer that the listing gave.
	remembered = time.Second
	maxRead    = 128 << 10
)

// Mount is one directory.
type Mount struct {
	source  Source
	beneath fsys.Dir
	top     *node
	owner   fuse.Owner
	names   func() map[uint64]uint32 // how many each hard-linked file has

	// Calls share change while they look at the disk, and never while they wait.
	change   sync.RWMutex
	complete bool
	reading  sync.Map // of *listedFile

	openDirs    atomic.Int64
	written     atomic.Pointer[time.Time]
	generations atomic.Uint64
	echo        atomic.Pointer[echo]

	attachment sync.Mutex
	detached   atomic.Bool
	relay      *relay
}

// Available says why no mount can be made, if that shows without trying.
func Available() error {
	if err := unix.Access(device, unix.R_OK|unix.W_OK); err != nil {
		return fmt.Errorf("open %s: %w", device, err)
	}
	return nil
}

// New mounts a listing's directory over a real one, whose handle it takes over.
func New(beneath fsys.Dir, dir *listing.Node, source Source) (*Mount, error) {
	m := &Mount{source: source, beneath: beneath, owner: fuse.Owner{Uid: uint32(os.Geteuid()), Gid: uint32(os.Getegid())}}
	m.top = &node{Mount: m, name: dir.Name, listed: dir}
	m.names = sync.OnceValue(func() map[uint64]uint32 {
		names := map[uint64]uint32{}
		for node := range dir.Nodes() {
			names[node.Link]++
		}
		return names
	})
	quiet := log.New(io.Discard, "", 0)
	options := &fs.Options{
		NegativeTimeout: new(remembered), NullPermissions: true, Logger: quiet, RootStableAttr: &fs.StableAttr{Ino: 1},
		MountOptions: fuse.MountOptions{
			Name: subtype, FsName: ownName, Options: []string{"default_permissions"}, MaxWrite: maxRead, Logger: quiet,
			DisableXAttrs: true, DisableReadDirPlus: true, DisableSplice: true,
			// The kernel refuses to pass one open of a file through while another is not.
			DisabledCapabilities: fuse.CAP_PASSTHROUGH,
		},
	}
	point, err := m.point()
	var server *fuse.Server
	if err == nil {
		handle, refused := m.mountDirectly(point)
		if server, err = fs.Mount(cmp.Or(handle, point), m.top, options); err != nil && refused != nil {
			err = fmt.Errorf("%w, and fusermount3: %s", refused, strings.TrimSpace(err.Error()))
		}
	}
	if err != nil {
		beneath.Close()
		return nil, err
	}
	go func() {
		server.Wait() // until the last user has left
		m.attachment.Lock()
		defer m.attachment.Unlock()
		m.detached.Store(true)
		beneath.Close()
	}()
	return m, nil
}

// mountDirectly returns what the library takes for a mount that is made. Its own way
// leaves the device open in children, which would turn a dead mount into one that hangs.
func (m *Mount) mountDirectly(point string) (handle string, err error) {
	fd, err := unix.Open(device, unix.O_RDWR|unix.O_CLOEXEC, 0)
	if err != nil {
		return "", fmt.Errorf("open %s: %w", device, err)
	}
	data := fmt.Sprintf("fd=%d,rootmode=%o,user_id=%d,group_id=%d,max_read=%d,default_permissions,allow_other", fd, unix.S_IFDIR, m.owner.Uid, m.owner.Gid, maxRead)
	if err := unix.Mount(ownName, point, "fuse."+subtype, unix.MS_NOSUID|unix.MS_NODEV, data); err != nil {
		_ = unix.Close(fd)
		return "", fmt.Errorf("mount: %w", err)
	}
	return fmt.Sprint("/dev/fd/", fd), nil
}

// handlePath names what a handle is open on, and not what is mounted over that.
func handlePath(dir fsys.Dir) string { return fmt.Sprint("/proc/self/fd/", int(dir)) }

// point returns where the mount is now. A directory above it may have been renamed.
func (m *Mount) point() (string, error) { return os.Readlink(handlePath(m.beneath)) }

// Complete has deliver put the listing's files beneath the mount, while no call looks.
func (m *Mount) Complete(deliver func(beneath fsys.Dir) error) error {
	m.change.Lock()
	defer m.change.Unlock()
	if err := deliver(m.beneath); err != nil {
		return err
	}
	m.complete = true
	for file := range m.reading.Range {
		file.(*listedFile).goToDisk()
	}
	return nil
}

// Attached reports whether paths still lead through the mount.
func (m *Mount) Attached() bool { return !m.detached.Load() }

// Held reports whether a process works in one of the mount's directories, or has one open.
// Once the mount is detached, such a directory has no path, and ".." does not lead out.
func (m *Mount) Held() bool {
	point, err := m.point()
	return m.openDirs.Load() > 0 || err == nil && isWorkedIn(point)
}

// Written returns when anything but a cache was first changed through the mount, or zero.
func (m *Mount) Written() time.Time {
	if first := m.written.Load(); first != nil {
		return *first
	}
	return time.Time{}
}

// Detach lets paths lead to the directory beneath. What is open in the mount stays so,
// and what is watched in it goes on getting events.
func (m *Mount) Detach() error { return m.detach(true) }

// Close detaches the mount, and ends the events.
func (m *Mount) Close() error {
	err := m.detach(false)
	m.attachment.Lock()
	defer m.attachment.Unlock()
	if m.relay != nil {
		m.relay.close()
		m.relay = nil
	}
	return err
}

func (m *Mount) detach(relaying bool) error {
	m.attachment.Lock()
	defer m.attachment.Unlock()
	if m.detached.Load() {
		return nil
	}
	point, err := m.point()
	if err != nil {
		return err
	}
	inside, err := unix.Open(point, unix.O_PATH|unix.O_CLOEXEC|unix.O_NOFOLLOW, 0)
	if err != nil {
		return &os.PathError{Op: "open", Path: point, Err: err}
	}
	if err = unmount(point); err != nil && !errors.Is(err, unix.EINVAL) { // or else someone has done it
		_ = unix.Close(inside)
		return err
	}
	m.detached.Store(true)
	if relaying {
		m.top.each(func(n *node) {
			if !n.IsDir() { // a size that the kernel keeps would cut a file that grows
				_ = n.NotifyContent(-1, 0)
			}
		})
		m.relay = newRelay(m, fsys.Dir(inside))
	}
	if m.relay == nil {
		_ = unix.Close(inside)
	}
	return nil
}
