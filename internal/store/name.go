package store

import (
	"errors"
	"fmt"
	"io/fs"
	"math"
	"strings"
	"unicode"
)

// ErrInvalid means that a name or a range is one that no store accepts.
var ErrInvalid = errors.New("invalid request")

// CheckName accepts the names that mean the same as a path and as a key:
// relative, UTF-8, with no control character and no empty, "." or ".." element.
func CheckName(name string) error {
	if name == "." || !fs.ValidPath(name) || strings.ContainsFunc(name, unicode.IsControl) {
		return fmt.Errorf("%w: %q is not a plain relative name", ErrInvalid, name)
	}
	return nil
}

// CheckDir is CheckName for the argument of List, where "" is the top level.
func CheckDir(dir string) error {
	if dir == "" {
		return nil
	}
	return CheckName(dir)
}

// Check rejects a range that is negative or overflows.
func (r Range) Check() error {
	if r.Offset < 0 || r.Length < 0 || r.Length > math.MaxInt64-r.Offset {
		return fmt.Errorf("%w: a range of %d bytes at offset %d", ErrInvalid, r.Length, r.Offset)
	}
	return nil
}

// Within returns how many bytes r selects from an object of the given size, or
// ErrShort. An open range that starts at the very end is empty, not short.
func (r Range) Within(size int64) (int64, error) {
	if r.AtMost && r.Length > 0 && r.Offset < size {
		return min(r.Length, size-r.Offset), nil
	}
	if end := r.Offset + r.Length; end > size {
		return 0, fmt.Errorf("%w: it has %d bytes, and %d are needed", ErrShort, size, end)
	}
	if r.Length == 0 {
		return size - r.Offset, nil
	}
	return r.Length, nil
}
