package fsys

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"unsafe"

	"golang.org/x/sys/unix"
)

const (
	noAtime      = unix.O_NOATIME
	timeOmit     = unix.UTIME_OMIT
	lockByHandle = unix.F_OFD_SETLK
)

func renameExclusive(fromDir int, from string, toDir int, to string) error {
	return unix.Renameat2(fromDir, from, toDir, to, unix.RENAME_NOREPLACE)
}

// SetTime sets the mtime of a file that is open as that name in that directory.
func (f File) SetTime(_ Dir, _ string, mtime int64) error {
	times := timesOf(mtime)
	return again(func() error {
		// With no path this is futimens, which x/sys lacks. It saves a lookup.
		if _, _, errno := unix.Syscall6(unix.SYS_UTIMENSAT, uintptr(f), 0, uintptr(unsafe.Pointer(&times)), 0, 0, 0); errno != 0 {
			return errno
		}
		return nil
	})
}

// HasWriter reports whether some process has the file open for writing. A read
// lease is refused exactly then. Only on a local filesystem is that the sole
// reason, and only the file's owner may ask.
func (f File) HasWriter() bool {
	_, err := unix.FcntlInt(uintptr(f), unix.F_SETLEASE, unix.F_RDLCK)
	if err == nil { // give it back at once, as it would hold up the next writer
		_, _ = unix.FcntlInt(uintptr(f), unix.F_SETLEASE, unix.F_UNLCK)
	}
	return errors.Is(err, unix.EAGAIN)
}

// IsLocal reports whether the directory is on a filesystem that the kernel
// keeps itself. There, a directory's times move with every change of its names.
func (d Dir) IsLocal() bool {
	const zfs = 0x2fc12fc1
	var st unix.Statfs_t
	if unix.Fstatfs(int(d), &st) != nil {
		return false
	}
	switch uint32(st.Type) {
	case unix.EXT4_SUPER_MAGIC, unix.XFS_SUPER_MAGIC, unix.BTRFS_SUPER_MAGIC, unix.TMPFS_MAGIC,
		unix.OVERLAYFS_SUPER_MAGIC, unix.F2FS_SUPER_MAGIC, zfs:
		return true
	}
	return false
}

// Born returns when the directory was made, or zero if its filesystem does not say.
func (d Dir) Born() int64 {
	var st unix.Statx_t
	if unix.Statx(int(d), "", unix.AT_EMPTY_PATH, unix.STATX_BTIME, &st) != nil || st.Mask&unix.STATX_BTIME == 0 {
		return 0
	}
	return st.Btime.Sec*1e9 + int64(st.Btime.Nsec)
}

// Boot returns a text that changes when the machine restarts.
func Boot() string {
	id, _ := os.ReadFile("/proc/sys/kernel/random/boot_id")
	return strings.TrimSpace(string(id))
}

// Clone makes an empty file share all of another's content, where the filesystem
// has reflinks.
func (f File) Clone(from File) error { return unix.IoctlFileClone(int(f), int(from)) }

// copyInKernel copies some of a range without it passing through the process.
func (f File) copyInKernel(from File, offset, length int64) (int, error) {
	in, out := offset, offset
	return unix.CopyFileRange(int(from), &in, int(f), &out, int(min(length, 1<<30)), 0)
}

// InUse reports whether a process on this machine has its working directory or an
// open file below a path, as far as this one may see.
func InUse(dir string) bool {
	if resolved, err := filepath.EvalSymlinks(dir); err == nil { // as the kernel names it
		dir = resolved
	}
	processes, _ := os.ReadDir("/proc")
	for _, process := range processes {
		if name := process.Name(); name[0] < '0' || name[0] > '9' {
			continue
		}
		links := []string{"cwd"}
		handles, _ := os.ReadDir("/proc/" + process.Name() + "/fd")
		for _, handle := range handles {
			links = append(links, "fd/"+handle.Name())
		}
		for _, link := range links {
			if target, _ := os.Readlink("/proc/" + process.Name() + "/" + link); strings.HasPrefix(target+"/", dir+"/") {
				return true
			}
		}
	}
	return false
}
