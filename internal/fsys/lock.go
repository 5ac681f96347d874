package fsys

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"time"

	"golang.org/x/sys/unix"
)

// LockMode says what Lock does if another holds the lock.
type LockMode bool

// The modes.
const (
	Wait LockMode = true
	Try  LockMode = false
)

// ErrLocked means that another process, or another call, holds the lock.
var ErrLocked = errors.New("it is locked")

// Lock takes the lock that a path stands for. The kernel releases it when its
// holder dies, so none is ever stale. Unlocking removes the file.
func Lock(ctx context.Context, path string, mode LockMode) (unlock func(), err error) {
	for {
		file, err := os.OpenFile(path, os.O_RDWR|os.O_CREATE, 0o600)
		if err != nil {
			return nil, err
		}
		// A blocking flock could not be cancelled.
		err = unix.Flock(int(file.Fd()), unix.LOCK_EX|unix.LOCK_NB)
		held, _ := file.Stat()
		if named, _ := os.Stat(path); err == nil && os.SameFile(held, named) { // and not one that its last holder removed
			return func() {
				_ = os.Remove(path)
				_ = file.Close()
			}, nil
		}
		_ = file.Close()
		switch busy := errors.Is(err, unix.EWOULDBLOCK); {
		case busy && mode == Try:
			return nil, ErrLocked
		case busy, err == nil, errors.Is(err, unix.EINTR):
			err = ctx.Err()
		}
		if err != nil {
			return nil, &fs.PathError{Op: "lock", Path: path, Err: err}
		}
		time.Sleep(3 * time.Millisecond)
	}
}
