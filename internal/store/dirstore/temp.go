package dirstore

import (
	"crypto/rand"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
)

// tempDir holds unfinished writes. A writer locks its file, and the kernel
// drops the lock when the writer dies, so an unlocked file is garbage. The lock
// is only for tidiness: a writer whose file is swept fails, and nothing is lost.
const tempDir = ".cairn-tmp"

// newTemp returns a new, locked file in tempDir.
func (s *Store) newTemp() (*os.File, error) {
	for range raceAttempts {
		name := filepath.Join(s.root, tempDir, rand.Text())
		f, err := os.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, fileMode)
		if errors.Is(err, fs.ErrNotExist) {
			if err = os.Mkdir(s.path(tempDir), dirMode); err == nil || errors.Is(err, fs.ErrExist) {
				continue
			}
		}
		if err != nil {
			return nil, err
		}
		// A sweep may get in between the open and the lock. Where locks do
		// not work at all, no sweep can take one either.
		if err := tryLock(f); !errors.Is(err, syscall.EWOULDBLOCK) && isNamed(f, name) {
			return f, nil
		}
		discard(f)
	}
	return nil, errors.New("temporary files vanish as they are made; stop whatever is cleaning " + s.path(tempDir))
}

// sweep removes the files of writers that died. What it misses, the next one gets.
func (s *Store) sweep() {
	entries, _ := os.ReadDir(s.path(tempDir))
	for _, entry := range entries {
		// NFS grants an exclusive lock only on a file that is open for writing.
		f, err := os.OpenFile(filepath.Join(s.root, tempDir, entry.Name()), os.O_WRONLY|syscall.O_NONBLOCK, 0)
		if err != nil {
			continue
		}
		if tryLock(f) == nil {
			_ = os.Remove(f.Name())
		}
		_ = f.Close()
	}
}

func tryLock(f *os.File) error {
	return syscall.Flock(int(f.Fd()), syscall.LOCK_EX|syscall.LOCK_NB)
}

// discard closes first, since NFS renames an open file in place of removing it.
func discard(temp *os.File) {
	_ = temp.Close()
	_ = os.Remove(temp.Name())
}

// isNamed reports whether path is a name of the open file f.
func isNamed(f *os.File, path string) bool {
	opened, err := f.Stat()
	if err != nil {
		return false
	}
	named, err := os.Lstat(path)
	return err == nil && os.SameFile(opened, named)
}
