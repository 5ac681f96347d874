package dirstore

import (
	"cmp"
	"context"
	"io"
	"os"
	"syscall"

	"github.com/cairn-workspaces/cairn/internal/store"
)

// Open implements store.Store.
func (s *Store) Open(ctx context.Context, name string, part store.Range) (io.ReadCloser, error) {
	fail := func(err error) error { return s.fail("read", name, err) }
	if err := cmp.Or(admit(ctx, name), part.Check()); err != nil {
		return nil, fail(err)
	}
	f, err := s.open(name)
	if err != nil {
		return nil, fail(err)
	}
	length, err := seekTo(f, part)
	if err != nil {
		_ = f.Close()
		return nil, fail(err)
	}
	return store.Exactly(f, length, fail), nil
}

func seekTo(f *os.File, part store.Range) (length int64, err error) {
	info, err := f.Stat()
	if err != nil {
		return 0, err
	}
	if !info.Mode().IsRegular() {
		return 0, store.ErrNotFound
	}
	if length, err = part.Within(info.Size()); err != nil {
		return 0, err
	}
	_, err = f.Seek(part.Offset, io.SeekStart)
	return length, err
}

// open opens a file or directory, or says for certain that it is not there.
func (s *Store) open(name string) (*os.File, error) {
	const flags = os.O_RDONLY | syscall.O_NONBLOCK // a stray FIFO must not hang a read
	f, err := os.OpenFile(s.path(name), flags, 0)
	if !isMissing(err) {
		return f, err
	}
	// An NFS client remembers that a name was missing until it looks at the
	// directory again, and opening the directory makes it look.
	for _, dir := range append([]string{""}, parents(name)...) {
		if d, err := os.OpenFile(s.path(dir), flags, 0); err == nil {
			_ = d.Close()
		}
	}
	if f, err = os.OpenFile(s.path(name), flags, 0); isMissing(err) {
		return nil, cmp.Or(s.checkRoot(), store.ErrNotFound)
	}
	return f, err
}
