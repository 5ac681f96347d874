package patch

import (
	"bytes"
	"fmt"
)

// MaxSize is the size of the largest content that is ever loaded.
const MaxSize = 16 << 20

const (
	modeSymlink = 0o120000
	sniffSize   = 8000
)

// IsBinary applies git's rule, a NUL in the first 8000 bytes, to the start of a
// file.
func IsBinary(head []byte) bool {
	return bytes.IndexByte(head[:min(len(head), sniffSize)], 0) >= 0
}

// Side is a file before or after a change. A symlink's content is its target.
type Side struct {
	Path   string
	Mode   uint32 // 0100644, 0100755 or 0120000
	Size   int64
	Hash   [32]byte // SHA-256 of the content
	Binary bool
	Lines  int // of a text, counting a last line that has no newline
	Load   func() ([]byte, error)
}

// File is the change to one file.
type File struct {
	Old, New   *Side // Old is nil for an added file, and New for a deleted one
	Similarity int   // in percent, for a rename
}

// Stat counts added and deleted lines. It reports binary instead if a side is
// binary or over MaxSize. It loads content only if both sides exist and differ.
func (f File) Stat() (added, deleted int, binary bool, err error) {
	switch {
	case f.binary() || f.oversized():
		return 0, 0, true, nil
	case f.sameContent() || f.Old == nil && f.New == nil:
		return 0, 0, false, nil
	case f.Old == nil:
		return f.New.Lines, 0, false, nil
	case f.New == nil:
		return 0, f.Old.Lines, false, nil
	}
	before, after, err := f.Load()
	if err != nil {
		return 0, 0, false, err
	}
	added, deleted = Count(before, after)
	return added, deleted, false, nil
}

// path is where the file ends up, or where it was deleted.
func (f File) path() string {
	switch {
	case f.New != nil:
		return f.New.Path
	case f.Old != nil:
		return f.Old.Path
	}
	return ""
}

func (f File) sameContent() bool {
	return f.Old != nil && f.New != nil && f.Old.Hash == f.New.Hash
}

func (f File) binary() bool {
	return f.Old != nil && f.Old.Binary || f.New != nil && f.New.Binary
}

func (f File) oversized() bool { return max(f.Old.size(), f.New.size()) > MaxSize }

// Load returns the content of both sides.
func (f File) Load() (before, after []byte, err error) {
	if before, err = f.Old.load(); err != nil {
		return nil, nil, err
	}
	after, err = f.New.load()
	return before, after, err
}

func (s *Side) isSymlink() bool { return s.Mode == modeSymlink }

func (s *Side) size() int64 {
	if s == nil {
		return 0
	}
	return s.Size
}

func (s *Side) load() ([]byte, error) {
	if s.size() == 0 {
		return nil, nil
	}
	data, err := s.Load()
	if err != nil {
		return nil, fmt.Errorf("load %s: %w", quotePath(s.Path), err)
	}
	if int64(len(data)) != s.Size {
		return nil, fmt.Errorf("load %s: got %d bytes instead of %d", quotePath(s.Path), len(data), s.Size)
	}
	return data, nil
}
