//go:build !linux

package lazyfs

import (
	"errors"
	"time"

	"github.com/cairn-workspaces/cairn/internal/fsys"
	"github.com/cairn-workspaces/cairn/internal/listing"
)

// Mount is never made on this system.
type Mount struct{}

// Available says why no mount can be made.
func Available() error { return errors.New("only Linux can fill a directory beneath a mount") }

// New fails.
func New(fsys.Dir, *listing.Node, Source) (*Mount, error) { return nil, Available() }

// Complete calls deliver.
func (*Mount) Complete(deliver func(beneath fsys.Dir) error) error { return deliver(-1) }

// Attached reports false.
func (*Mount) Attached() bool { return false }

// Held reports false.
func (*Mount) Held() bool { return false }

// Written returns zero.
func (*Mount) Written() time.Time { return time.Time{} }

// Detach does nothing.
func (*Mount) Detach() error { return nil }

// Close does nothing.
func (*Mount) Close() error { return nil }

// Survey finds no mounts.
func Survey(string) []string { return nil }
