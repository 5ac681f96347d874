// Package wire holds what all of Cairn's formats share: the format version,
// identifiers, a bounds-checked decoder and the errors for bytes that cannot
// be trusted.
package wire

import (
	"crypto/rand"
	"encoding/hex"
	"errors"
	"fmt"
)

// Version is the stored format that this build writes, and the newest that it reads.
const Version = 1

var (
	// ErrCorrupt marks stored bytes that fail a check. Retrying does not help.
	ErrCorrupt = errors.New("damaged data")
	// ErrNewer marks intact bytes in a format that this build does not know.
	ErrNewer = errors.New("written by a newer Cairn")
)

// Corruptf returns an error that wraps ErrCorrupt.
func Corruptf(format string, args ...any) error {
	return fmt.Errorf("%w: %w", ErrCorrupt, fmt.Errorf(format, args...))
}

// CheckVersion is the gate that every stored object passes. Flags announce
// features that a reader must understand, such as sealing; format 1 has none.
func CheckVersion(version, flags byte) error {
	if version != Version || flags != 0 {
		return fmt.Errorf("%w: it has format %d with flags %#x, and this build reads format %d", ErrNewer, version, flags, Version)
	}
	return nil
}

// ID names a pack or a capture. It is random, and never used twice.
type ID [16]byte

// NewID returns a fresh ID.
func NewID() (id ID) {
	_, _ = rand.Read(id[:]) // documented never to fail
	return id
}

func (id ID) String() string { return hex.EncodeToString(id[:]) }

// MarshalText writes hex.
func (id ID) MarshalText() ([]byte, error) { return hex.AppendEncode(nil, id[:]), nil }

// UnmarshalText reads hex.
func (id *ID) UnmarshalText(text []byte) error { return unhex(id[:], text) }

// Hash is a SHA-256, the name of content.
type Hash [32]byte

func (h Hash) String() string { return hex.EncodeToString(h[:]) }

// MarshalText writes hex.
func (h Hash) MarshalText() ([]byte, error) { return hex.AppendEncode(nil, h[:]), nil }

// UnmarshalText reads hex.
func (h *Hash) UnmarshalText(text []byte) error { return unhex(h[:], text) }

// GitID is the SHA-1 that names a git object.
type GitID [20]byte

func (g GitID) String() string { return hex.EncodeToString(g[:]) }

// MarshalText writes hex.
func (g GitID) MarshalText() ([]byte, error) { return hex.AppendEncode(nil, g[:]), nil }

// UnmarshalText reads hex.
func (g *GitID) UnmarshalText(text []byte) error { return unhex(g[:], text) }

func unhex(into, text []byte) error {
	if len(text) != 2*len(into) {
		return fmt.Errorf("want %d hex digits, got %d", 2*len(into), len(text))
	}
	_, err := hex.Decode(into, text)
	return err
}
