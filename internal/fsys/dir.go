// Package fsys is the system calls that scanning and restoring need, relative
// to directory handles. No call follows a symlink, so a path that starts at the
// root's handle cannot leave the root.
//
// os.Root gives the same confinement, but follows links that stay inside, and
// costs several more calls and allocations for each file.
package fsys

import (
	"errors"
	"math"
	"slices"

	"golang.org/x/sys/unix"
)

// Dir is an open directory.
type Dir int

// Info is what stat says about a path.
type Info struct {
	Device, Inode uint64
	Links         uint64
	Size          int64
	Allocated     int64 // bytes on disk; less than Size if there are holes
	MTime, CTime  int64
	Mode          uint32
}

// IsDir reports whether the path is a directory.
func (i Info) IsDir() bool { return i.Mode&unix.S_IFMT == unix.S_IFDIR }

// IsFile reports whether the path is a regular file.
func (i Info) IsFile() bool { return i.Mode&unix.S_IFMT == unix.S_IFREG }

// IsSymlink reports whether the path is a symlink.
func (i Info) IsSymlink() bool { return i.Mode&unix.S_IFMT == unix.S_IFLNK }

// Digest mixes size, mtime and mode into one number, which is never zero.
func (i Info) Digest() uint64 {
	const odd = 0x9e3779b97f4a7c15
	return ((uint64(i.Size)*odd+uint64(i.MTime))*odd+uint64(i.Mode))<<1 | 1
}

//nolint:unconvert // the widths differ between systems
func infoOf(st *unix.Stat_t) Info {
	return Info{
		Device: uint64(st.Dev), Inode: st.Ino, Links: uint64(st.Nlink), Size: st.Size, Allocated: st.Blocks * 512,
		MTime: nanos(st.Mtim), CTime: nanos(st.Ctim), Mode: uint32(st.Mode),
	}
}

// nanos clamps a time to the years 1678 to 2262, which is what fits.
func nanos(t unix.Timespec) int64 {
	const most = math.MaxInt64/1_000_000_000 - 1
	return max(min(t.Sec, most), -most)*1e9 + t.Nsec
}

// again repeats a call that a signal interrupted, as happens on FUSE and NFS.
func again(call func() error) error {
	for {
		if err := call(); err != unix.EINTR { //nolint:errorlint // a bare errno, on the hottest path
			return err
		}
	}
}

func (d Dir) open(name string, flags int, mode uint32) (fd int, err error) {
	err = again(func() (err error) {
		fd, err = unix.Openat(int(d), name, flags|unix.O_CLOEXEC|unix.O_NOFOLLOW, mode)
		return err
	})
	return fd, err
}

// OpenRoot opens a directory by a path that has no symlink at its end.
func OpenRoot(path string) (Dir, error) { return Dir(unix.AT_FDCWD).OpenDir(path) }

// OpenDir opens a subdirectory.
func (d Dir) OpenDir(name string) (Dir, error) {
	fd, err := d.open(name, unix.O_RDONLY|unix.O_DIRECTORY, 0)
	return Dir(fd), err
}

// Close releases the handle.
func (d Dir) Close() { _ = unix.Close(int(d)) }

// Names reads a freshly opened directory, and returns its names in byte order.
func (d Dir) Names() ([]string, error) {
	var names []string
	var buffer [16 << 10]byte
	for {
		var n int
		err := again(func() (err error) {
			n, err = unix.ReadDirent(int(d), buffer[:])
			return err
		})
		if err != nil || n == 0 {
			slices.Sort(names)
			return slices.Compact(names), err // a name that is replaced meanwhile can come twice
		}
		_, _, names = unix.ParseDirent(buffer[:n], -1, names)
	}
}

// Stat describes a name in the directory.
func (d Dir) Stat(name string) (Info, error) {
	var st unix.Stat_t
	err := again(func() error { return unix.Fstatat(int(d), name, &st, unix.AT_SYMLINK_NOFOLLOW) })
	return infoOf(&st), err
}

// StatFresh is Stat for a file that another machine may have written. Opening it
// makes an NFS client ask the server.
func (d Dir) StatFresh(name string) (Info, error) {
	file, err := d.Open(name)
	if err != nil {
		return Info{}, err
	}
	defer func() { _ = file.Close() }()
	return file.Stat()
}

// Parallel returns how many goroutines should make calls in the directory, given
// the number for a local disk. On a network filesystem each call is a wait.
func (d Dir) Parallel(local int) int {
	const remote = 48
	if d.IsLocal() {
		return local
	}
	return remote
}

// Readlink returns a symlink's target.
func (d Dir) Readlink(name string) (string, error) {
	var buffer [4096]byte
	var n int
	err := again(func() (err error) {
		n, err = unix.Readlinkat(int(d), name, buffer[:])
		return err
	})
	return string(buffer[:max(n, 0)]), err
}

// Mkdir makes a subdirectory.
func (d Dir) Mkdir(name string, mode uint16) error {
	return again(func() error { return unix.Mkdirat(int(d), name, uint32(mode)) })
}

// Symlink makes a symlink.
func (d Dir) Symlink(target, name string) error {
	return again(func() error { return unix.Symlinkat(target, int(d), name) })
}

// Link makes name a hard link to a file in another directory.
func (d Dir) Link(from Dir, fromName, name string) error {
	return again(func() error { return unix.Linkat(int(from), fromName, int(d), name, 0) })
}

// Remove removes a name that is not a directory.
func (d Dir) Remove(name string) error {
	return again(func() error { return unix.Unlinkat(int(d), name, 0) })
}

// RemoveDir removes an empty subdirectory.
func (d Dir) RemoveDir(name string) error {
	return again(func() error { return unix.Unlinkat(int(d), name, unix.AT_REMOVEDIR) })
}

// Rename gives a path a new name in the same directory, and fails with EEXIST
// if that name is taken.
func (d Dir) Rename(from, to string) error { return d.Move(from, d, to) }

// Move is Rename into any directory of the volume.
func (d Dir) Move(from string, into Dir, to string) error {
	err := again(func() error { return renameExclusive(int(d), from, int(into), to) })
	if !errors.Is(err, unix.EINVAL) && !errors.Is(err, unix.ENOTSUP) && !errors.Is(err, unix.ENOSYS) {
		return err
	}
	// NFS has no exclusive rename.
	if _, err := into.Stat(to); err == nil {
		return unix.EEXIST
	}
	return again(func() error { return unix.Renameat(int(d), from, int(into), to) })
}

// KeepingTime changes the directory's names, and puts its mtime back where it may.
func (d Dir) KeepingTime(change func() error) error {
	if before, err := d.Stat("."); err == nil {
		defer func() { _ = d.SetTime(".", before.MTime) }()
	}
	return change()
}

// SetTime sets the mtime of a name, or of the symlink itself.
func (d Dir) SetTime(name string, mtime int64) error {
	times := timesOf(mtime)
	return again(func() error { return unix.UtimesNanoAt(int(d), name, times[:], unix.AT_SYMLINK_NOFOLLOW) })
}

// timesOf returns the atime and mtime for a restored path.
func timesOf(mtime int64) [2]unix.Timespec {
	return [2]unix.Timespec{{Nsec: timeOmit}, unix.NsecToTimespec(mtime)}
}

// IsGone reports whether an error means that a path no longer is what a scan
// found: it went, or it or a directory above it changed its kind.
func IsGone(err error) bool {
	return errors.Is(err, unix.ENOENT) || errors.Is(err, unix.ENOTDIR) || errors.Is(err, unix.ELOOP) || errors.Is(err, unix.ESTALE)
}
