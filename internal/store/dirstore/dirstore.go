// Package dirstore keeps a store in a directory, one file per object.
//
// An object is written under a temporary name, synced, and then hard-linked to
// its own. link(2) is atomic and refuses a name that is taken, on NFS too, so
// writers need no lock among themselves.
//
// Only Init creates the root. A root that is missing, as on a volume that
// failed to mount, is store.ErrNoStore and never an empty store.
package dirstore

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"strings"
	"sync"
	"syscall"

	"github.com/cairn-workspaces/cairn/internal/store"
)

// A store holds secrets, so only its owner may read it.
const (
	fileMode = 0o600
	dirMode  = 0o700
)

// Store is a store.Store in a directory.
type Store struct {
	root  string
	swept sync.Once

	// Tests replace these to get a full disk and the quirks of NFS.
	write func(*os.File, []byte) (int, error)
	link  func(oldname, newname string) error
}

var _ store.Store = (*Store)(nil)

// New returns the store at root, without touching the disk.
func New(root string) *Store {
	return &Store{root: filepath.Clean(root), write: (*os.File).Write, link: os.Link}
}

// Init creates the root and its parents, durably, unless they exist.
func (s *Store) Init() error {
	return s.fail("create", "", makeDurableDir(s.root))
}

func makeDurableDir(dir string) error {
	if info, err := os.Stat(dir); err == nil && info.IsDir() {
		return nil
	}
	parent := filepath.Dir(dir)
	if parent != dir {
		if err := makeDurableDir(parent); err != nil {
			return err
		}
	}
	if err := os.MkdirAll(dir, dirMode); err != nil {
		return err
	}
	return syncDir(parent)
}

// Delete implements store.Store.
func (s *Store) Delete(ctx context.Context, name string) error {
	if err := admit(ctx, name); err != nil {
		return s.fail("delete", name, err)
	}
	err := os.Remove(s.path(name))
	if isMissing(err) {
		err = s.checkRoot()
	}
	if err == nil {
		s.prune(name)
	}
	return s.fail("delete", name, err)
}

func (s *Store) path(name string) string { return filepath.Join(s.root, name) }

// admit turns away a call that is cancelled or has a bad name.
func admit(ctx context.Context, name string) error {
	if err := store.CheckName(name); err != nil {
		return err
	}
	if first, _, _ := strings.Cut(name, "/"); first == tempDir {
		return fmt.Errorf("%w: %s is reserved for unfinished writes", store.ErrInvalid, tempDir)
	}
	return ctx.Err()
}

// parents lists the directories between the root and name, outermost first.
func parents(name string) []string {
	dir := path.Dir(name)
	if dir == "." {
		return nil
	}
	return append(parents(dir), dir)
}

func syncDir(dir string) error {
	f, err := os.Open(dir)
	if err != nil {
		return err
	}
	defer f.Close()
	// Some network filesystems commit names at once, and reject the call.
	if err := f.Sync(); err != nil && !errors.Is(err, errors.ErrUnsupported) && !errors.Is(err, syscall.EINVAL) {
		return err
	}
	return nil
}
