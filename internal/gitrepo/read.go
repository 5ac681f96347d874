package gitrepo

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"syscall"
)

const maxSmallFile = 4 << 20

var (
	// ErrNotRegular means that a path names a directory, FIFO or device.
	ErrNotRegular = errors.New("not a regular file")
	// ErrTooLarge means that a file is far larger than any real one of its kind.
	ErrTooLarge = errors.New("file is too large")
)

// ReadSmall reads a rule or config file of at most 4 MiB. It follows symlinks,
// refuses anything but a regular file, and never waits on a FIFO.
func ReadSmall(path string) ([]byte, error) {
	return readRegular(path, maxSmallFile)
}

func readRegular(path string, limit int64) ([]byte, error) {
	f, err := os.OpenFile(path, os.O_RDONLY|syscall.O_NONBLOCK|syscall.O_NOCTTY, 0)
	if err != nil {
		return nil, err
	}
	defer func() { _ = f.Close() }()
	info, err := f.Stat()
	if err != nil {
		return nil, err
	}
	if !info.Mode().IsRegular() {
		return nil, &fs.PathError{Op: "read", Path: path, Err: ErrNotRegular}
	}
	if info.Size() > limit {
		return nil, &fs.PathError{Op: "read", Path: path, Err: fmt.Errorf("%w (over %d MiB)", ErrTooLarge, limit>>20)}
	}
	// A file that changes size meanwhile is taken as far as both sizes reach.
	data := make([]byte, info.Size())
	n, err := io.ReadFull(f, data)
	if err != nil && !errors.Is(err, io.EOF) && !errors.Is(err, io.ErrUnexpectedEOF) {
		return nil, err
	}
	return data[:n], nil
}
