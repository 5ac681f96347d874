package dirstore

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sync/errgroup"

	"github.com/cairn-workspaces/cairn/internal/store"
	"github.com/cairn-workspaces/cairn/internal/store/storetest"
)

func TestConformance(t *testing.T) {
	storetest.Suite{
		New:     func(t *testing.T) store.Store { return New(t.TempDir()) },
		Missing: func(t *testing.T) store.Store { return New(filepath.Join(t.TempDir(), "unmounted")) },
	}.Run(t)
}

// tree returns the mode and name of everything below root.
func tree(t *testing.T, root string) []string {
	t.Helper()
	var found []string
	err := fs.WalkDir(os.DirFS(root), ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || name == "." {
			return err
		}
		info, err := entry.Info()
		if err == nil {
			found = append(found, fmt.Sprintf("%o %s", info.Mode().Perm(), name))
		}
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
	return found
}

func TestLayoutIsPrivate(t *testing.T) {
	base := t.TempDir()
	s := New(filepath.Join(base, "a", "b"))
	if err := errors.Join(s.Init(), s.Init(), s.Create(t.Context(), "ws/1", nil)); err != nil {
		t.Fatal(err)
	}
	want := []string{"700 a", "700 a/b", "700 a/b/" + tempDir, "700 a/b/ws", "600 a/b/ws/1"}
	if got := tree(t, base); !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestRootThatVanishesStaysGone(t *testing.T) {
	base := t.TempDir()
	s := New(filepath.Join(base, "root"))
	if err := s.Init(); err != nil {
		t.Fatal(err)
	}
	s.link = func(oldname, newname string) error {
		return errors.Join(os.RemoveAll(s.root), os.Link(oldname, newname))
	}
	if err := s.Create(t.Context(), "ws/log/1", nil); !errors.Is(err, store.ErrNoStore) || len(tree(t, base)) > 0 {
		t.Errorf("got %v, and %q on disk", err, tree(t, base))
	}
}

func TestRetransmittedLinkWins(t *testing.T) {
	s := New(t.TempDir())
	s.link = func(oldname, newname string) error {
		_ = os.Link(oldname, newname) // the request whose reply was lost
		return os.Link(oldname, newname)
	}
	if err := s.Create(t.Context(), "ws/1", nil); err != nil {
		t.Errorf("first: %v", err)
	}
	if err := s.Create(t.Context(), "ws/1", nil); !errors.Is(err, store.ErrExists) {
		t.Errorf("second: %v", err)
	}
}

func TestNoHardLinksIsUnsafe(t *testing.T) {
	s := New(t.TempDir())
	s.link = func(string, string) error { return syscall.EPERM }
	if err := s.Create(t.Context(), "a", nil); !errors.Is(err, store.ErrUnsafe) {
		t.Errorf("got %v", err)
	}
}

func TestFullDiskLeavesNothing(t *testing.T) {
	inWrite, inLink := New(t.TempDir()), New(t.TempDir())
	inWrite.write = func(f *os.File, data []byte) (int, error) {
		n, _ := f.Write(data[:1])
		return n, syscall.ENOSPC
	}
	inLink.link = func(_, newname string) error {
		if _, err := os.Stat(filepath.Dir(newname)); err != nil {
			return err
		}
		return syscall.ENOSPC
	}
	for _, s := range []*Store{inWrite, inLink} {
		err := s.Create(t.Context(), "ws/log/1", []byte("data"))
		if !errors.Is(err, syscall.ENOSPC) || store.Transient(err) || !strings.Contains(err.Error(), "ws/log/1: no space left on device; free") {
			t.Errorf("got %v", err)
		}
		if got := tree(t, s.root); !slices.Equal(got, []string{"700 " + tempDir}) {
			t.Errorf("left %q", got)
		}
	}
}

func TestEmptyDirectoriesAreNoRoots(t *testing.T) {
	s := New(t.TempDir())
	if err := os.MkdirAll(s.path("ws/log"), dirMode); err != nil {
		t.Fatal(err)
	}
	if roots, err := s.Roots(t.Context()); err != nil || len(roots) > 0 {
		t.Errorf("got %q, %v", roots, err)
	}
}

func TestCreateSurvivesPruning(t *testing.T) {
	s := New(t.TempDir())
	var writers errgroup.Group
	for i := range 4 {
		writers.Go(func() (err error) {
			name := fmt.Sprint("ws/packs/", i)
			for round := 0; round < 50 && err == nil; round++ {
				err = errors.Join(s.Create(t.Context(), name, nil), s.Delete(t.Context(), name))
			}
			return err
		})
	}
	if err := writers.Wait(); err != nil {
		t.Error(err)
	}
}
