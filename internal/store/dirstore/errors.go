package dirstore

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"syscall"

	"github.com/cairn-workspaces/cairn/internal/store"
)

// fail makes a store.Error of err, if there is one.
func (s *Store) fail(op, name string, err error) error {
	if err == nil {
		return nil
	}
	return &store.Error{Op: op, Name: s.path(name), Err: explain(err)}
}

// explain drops the system call and the temporary name from err, and adds
// what to do about it.
func explain(err error) error {
	errno, ok := errors.AsType[syscall.Errno](err)
	if !ok {
		return err
	}
	switch errno {
	case syscall.ENOSPC, syscall.EDQUOT:
		return store.Permanent(fmt.Errorf("%w; free some space on the store's volume and try again", errno))
	case syscall.EACCES, syscall.EPERM, syscall.EROFS:
		return fmt.Errorf("%w: %w; check the owner, mode and mount options of the store's directory", store.ErrDenied, errno)
	case syscall.ENOTDIR, syscall.EISDIR, syscall.ENOTEMPTY, syscall.ENAMETOOLONG, syscall.ELOOP, syscall.EFBIG:
		return store.Permanent(errno)
	default:
		return errno
	}
}

func isMissing(err error) bool {
	return errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR)
}

// checkRoot tells a missing object from a missing store.
func (s *Store) checkRoot() error {
	info, err := os.Stat(s.root)
	if isMissing(err) || err == nil && !info.IsDir() {
		return fmt.Errorf("%w: there is no directory %s; check the path, and that its volume is mounted", store.ErrNoStore, s.root)
	}
	return err
}
