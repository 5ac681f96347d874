package fsys

import "golang.org/x/sys/unix"

// x/sys lacks these two of the system's constants.
const (
	timeOmit     = -2 // UTIME_OMIT
	lockByHandle = 90 // F_OFD_SETLK
)

const noAtime = 0

func renameExclusive(fromDir int, from string, toDir int, to string) error {
	return unix.RenameatxNp(fromDir, from, toDir, to, unix.RENAME_EXCL)
}

// SetTime sets the mtime of a file that is open as that name in that directory.
func (File) SetTime(dir Dir, name string, mtime int64) error { return dir.SetTime(name, mtime) }

// HasWriter reports whether some process has the file open for writing, which
// macOS does not tell.
func (File) HasWriter() bool { return false }

// IsLocal reports whether the directory is on a filesystem that the kernel
// keeps itself. There, a directory's times move with every change of its names.
func (d Dir) IsLocal() bool {
	var st unix.Statfs_t
	return unix.Fstatfs(int(d), &st) == nil && unix.ByteSliceToString(st.Fstypename[:]) == "apfs"
}

// Born returns when the directory was made, or zero if its filesystem does not say.
func (d Dir) Born() int64 {
	var st unix.Stat_t
	if unix.Fstat(int(d), &st) != nil {
		return 0
	}
	return nanos(st.Btim)
}

// Boot returns a text that changes when the machine restarts.
func Boot() string {
	id, _ := unix.Sysctl("kern.bootsessionuuid")
	return id
}

// Clone makes an empty file share all of another's content. APFS can only clone to
// a name that is new, which an open file's is not.
func (File) Clone(File) error { return unix.ENOTSUP }

func (File) copyInKernel(File, int64, int64) (int, error) { return 0, unix.ENOTSUP }

// InUse reports whether a process on this machine has its working directory or an
// open file below a path, which macOS does not tell cheaply.
func InUse(string) bool { return false }
