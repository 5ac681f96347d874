package dirstore

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"syscall"

	"github.com/cairn-workspaces/cairn/internal/store"
)

// raceAttempts bounds how often a step is repeated because another process
// tidied away the file or directory that it had just made.
const raceAttempts = 100

// Create implements store.Store.
func (s *Store) Create(ctx context.Context, name string, data []byte) error {
	err := admit(ctx, name)
	if err == nil {
		err = s.create(name, data)
	}
	return s.failCreate(name, err)
}

// Copy implements store.Store. No file is ever written in place, so a hard link will do.
func (s *Store) Copy(ctx context.Context, from, to string) error {
	if err := cmp.Or(admit(ctx, from), admit(ctx, to)); err != nil {
		return s.fail("copy", from, err)
	}
	original, err := os.Open(s.path(from))
	if isMissing(err) {
		err = cmp.Or(s.checkRoot(), store.ErrNotFound)
	}
	if err != nil {
		return s.fail("copy", from, err)
	}
	defer original.Close()
	if err = s.publish(original, to); err == nil || errors.Is(err, store.ErrExists) {
		err = s.syncParents(to)
	}
	return s.fail("copy", from, err)
}

func (s *Store) create(name string, data []byte) error {
	s.swept.Do(s.sweep)
	temp, err := s.newTemp()
	if err != nil {
		return err
	}
	defer discard(temp)
	if _, err := s.write(temp, data); err != nil {
		return err
	}
	return s.commit(temp, name)
}

// commit makes a temporary file the object, durably.
func (s *Store) commit(temp *os.File, name string) error {
	if err := temp.Sync(); err != nil {
		return err
	}
	err := s.publish(temp, name)
	if err != nil && !errors.Is(err, store.ErrExists) {
		s.prune(name)
		return err
	}
	// The loser syncs too: the object may be its own, from a process that was
	// killed at this point, and it will then report that object as durable.
	return cmp.Or(s.syncParents(name), err)
}

// publish links temp to name, and makes the directories on the way.
func (s *Store) publish(temp *os.File, name string) error {
	err := s.link(temp.Name(), s.path(name))
	for try := 0; errors.Is(err, fs.ErrNotExist) && try < raceAttempts; try++ {
		if err = s.makeParents(name); err == nil {
			err = s.link(temp.Name(), s.path(name))
		}
	}
	switch {
	// NFS repeats a request whose reply was lost, and the repeat finds the
	// name taken by the first. The inode tells whose file it is.
	case err == nil || isNamed(temp, s.path(name)):
		return nil
	case errors.Is(err, fs.ErrExist):
		if info, err := os.Lstat(s.path(name)); err == nil && info.IsDir() {
			return syscall.EISDIR
		}
		return store.ErrExists
	case errors.Is(err, syscall.EPERM) || errors.Is(err, errors.ErrUnsupported):
		return fmt.Errorf("%w: its filesystem has no hard links; move the store to one that has", store.ErrUnsafe)
	}
	return err
}

// makeParents is not os.MkdirAll, which would bring back a missing root.
func (s *Store) makeParents(name string) error {
	for _, dir := range parents(name) {
		if err := os.Mkdir(s.path(dir), dirMode); err != nil && !errors.Is(err, fs.ErrExist) {
			return err
		}
	}
	return nil
}

// syncParents syncs every directory up to the root, since another process may
// have made one of them and not synced it yet.
func (s *Store) syncParents(name string) error {
	for _, dir := range slices.Backward(parents(name)) {
		if err := syncDir(s.path(dir)); err != nil {
			return err
		}
	}
	return syncDir(s.root)
}

// prune removes the directories above name that are empty.
func (s *Store) prune(name string) {
	for _, dir := range slices.Backward(parents(name)) {
		if err := syscall.Rmdir(s.path(dir)); err != nil && !isMissing(err) {
			return
		}
	}
}
