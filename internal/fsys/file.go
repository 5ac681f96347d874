package fsys

import (
	"errors"
	"io"

	"golang.org/x/sys/unix"
)

// File is an open file.
type File int

// Open opens a name for reading. It never blocks on a FIFO, and leaves the
// atime alone where it may.
func (d Dir) Open(name string) (File, error) {
	fd, err := d.open(name, unix.O_RDONLY|unix.O_NONBLOCK|noAtime, 0)
	if errors.Is(err, unix.EPERM) { // only the owner may ask for that
		fd, err = d.open(name, unix.O_RDONLY|unix.O_NONBLOCK, 0)
	}
	return File(fd), err
}

// Create makes a file that must not exist, and opens it for writing.
func (d Dir) Create(name string, mode uint16) (File, error) {
	fd, err := d.open(name, unix.O_RDWR|unix.O_CREAT|unix.O_EXCL, uint32(mode))
	return File(fd), err
}

// Reopen opens an existing file for writing.
func (d Dir) Reopen(name string) (File, error) {
	fd, err := d.open(name, unix.O_RDWR|unix.O_NONBLOCK, 0)
	return File(fd), err
}

// Close releases the handle. On NFS this is where a failed write shows.
func (f File) Close() error { return unix.Close(int(f)) }

// Stat describes the file.
func (f File) Stat() (Info, error) {
	var st unix.Stat_t
	err := again(func() error { return unix.Fstat(int(f), &st) })
	return infoOf(&st), err
}

// ReadAt implements io.ReaderAt.
func (f File) ReadAt(into []byte, offset int64) (int, error) {
	done := 0
	for done < len(into) {
		n, err := unix.Pread(int(f), into[done:], offset+int64(done))
		switch {
		case errors.Is(err, unix.EINTR):
		case err != nil:
			return done, err
		case n == 0:
			return done, io.EOF
		default:
			done += n
		}
	}
	return done, nil
}

// WriteAt implements io.WriterAt.
func (f File) WriteAt(data []byte, offset int64) (int, error) {
	done := 0
	for done < len(data) {
		n, err := unix.Pwrite(int(f), data[done:], offset+int64(done))
		if err != nil && !errors.Is(err, unix.EINTR) {
			return done, err
		}
		done += max(n, 0)
	}
	return done, nil
}

// Truncate sets the size. What it adds is a hole.
func (f File) Truncate(size int64) error {
	return again(func() error { return unix.Ftruncate(int(f), size) })
}

// Chmod sets the permission bits.
func (f File) Chmod(mode uint16) error {
	return again(func() error { return unix.Fchmod(int(f), uint32(mode)) })
}

// NextData returns the first run of written bytes in [offset, size), which is
// empty, at size, if only a hole is left.
func (f File) NextData(offset, size int64) (start, end int64) {
	start, err := unix.Seek(int(f), offset, unix.SEEK_DATA)
	if errors.Is(err, unix.ENXIO) {
		return size, size
	}
	if err == nil {
		end, err = unix.Seek(int(f), start, unix.SEEK_HOLE)
	}
	if err != nil || end <= start { // the filesystem does not say; reading zeros is always right
		return offset, size
	}
	return min(start, size), min(end, size)
}

// AwaitWrite returns once a write call that is under way has ended. Such a call moves
// the file's times only as it starts. It holds the inode's lock, which on ext4 and
// tmpfs a read does not wait for, but a seek to data does.
func (f File) AwaitWrite() { _, _ = unix.Seek(int(f), 0, unix.SEEK_DATA) }

// Copy copies a range from another file to the same offset, as far as that file
// reaches, and returns how much it copied.
func (f File) Copy(from File, offset, length int64) (copied int64, err error) {
	for copied < length {
		n, err := f.copyInKernel(from, offset+copied, length-copied)
		if err != nil || n == 0 { // it works only within one filesystem, and not on each
			rest, err := io.CopyBuffer(io.NewOffsetWriter(f, offset+copied), io.NewSectionReader(from, offset+copied, length-copied), make([]byte, min(length, 1<<20)))
			return copied + rest, err
		}
		copied += int64(n)
	}
	return copied, nil
}

// Share takes a shared lock on a range of bytes without waiting, and reports
// whether it got it. The lock lasts until Close.
func (f File) Share(offset, length int64) bool {
	return unix.FcntlFlock(uintptr(f), lockByHandle, &unix.Flock_t{Type: unix.F_RDLCK, Start: offset, Len: length}) == nil
}
