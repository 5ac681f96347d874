// Package store keeps bytes by name. It is the only layer that knows where a
// workspace lives; everything above it sees immutable, create-only objects.
package store

import (
	"context"
	"errors"
	"io"
	"time"
)

// Store is a flat set of immutable objects with slash-separated names.
//
// Every method is safe for concurrent use, also from several processes and
// machines. Reads and listings see every Create that has returned.
type Store interface {
	// Create stores data under a name that must be free. The object appears
	// whole or not at all, and is durable when Create returns nil. Of any number
	// of racing calls for one name exactly one takes effect.
	//
	// ErrExists means that the object is there now. It may be the caller's own,
	// from an attempt whose reply was lost. After any other error the object may
	// exist, or may still appear.
	Create(ctx context.Context, name string, data []byte) error

	// Upload starts an object of any size. It needs no create-only writes, so any bucket
	// takes it. A small one replaces what has its name, in one step; a large one must
	// have a name that no other bytes ever get. It makes no request.
	Upload(name string) Upload

	// Copy gives an object a second name, durably, without its bytes passing
	// through the caller. It is for objects that never share a name with other
	// bytes: if the new name is taken, it succeeds, and leaves either version.
	Copy(ctx context.Context, from, to string) error

	// Open streams part of an object. If the object ends before the range does,
	// Open or Read fails with ErrShort.
	Open(ctx context.Context, name string, part Range) (io.ReadCloser, error)

	// List returns the objects directly under dir whose base names sort after
	// the given one, in byte order, and at most limit of them (all, if limit is
	// zero). A dir with no objects is empty, not an error.
	List(ctx context.Context, dir, after string, limit int) ([]Object, error)

	// Roots returns the first elements of all names that have more than one,
	// in byte order and without repeats.
	Roots(ctx context.Context) ([]string, error)

	// Delete removes an object. One that is already gone is no error.
	Delete(ctx context.Context, name string) error
}

// Range selects Length bytes from Offset on. A zero Length reaches to the end,
// so the zero Range is the whole object.
type Range struct {
	Offset, Length int64
	// AtMost lets the object end within the range, as long as it has the first byte.
	AtMost bool
}

// Object is one row of a listing.
type Object struct {
	Name string `json:"name"` // the base name, without the listed directory
	Size int64  `json:"size"`
	// Modified is when it was written, by the store's clock. No safety may rest on it.
	Modified time.Time `json:"modified"`
}

// Alike reports whether two objects have the same name and size.
func (o Object) Alike(other Object) bool { return o.Name == other.Name && o.Size == other.Size }

// The errors that callers tell apart, with errors.Is. Any other error says
// nothing about what the store holds.
var (
	// ErrNotFound is a definite answer: the store is there and the object is
	// not. A timeout, a refusal or a missing bucket is never ErrNotFound.
	ErrNotFound = errors.New("no such object")
	// ErrExists means that Create found the name taken.
	ErrExists = errors.New("object already exists")
	// ErrShort means that an object ends before the requested range does.
	ErrShort = errors.New("object is shorter than expected")
	// ErrNoStore means that the bucket or the store's directory does not exist.
	ErrNoStore = errors.New("store does not exist")
	// ErrDenied means that credentials are missing, wrong or not enough.
	ErrDenied = errors.New("access denied")
	// ErrUnsafe means that the store ignores or refuses create-only writes.
	ErrUnsafe = errors.New("store does not honour create-only writes")
)

// Error is what every Store method fails with: the operation, the object and
// the cause, which says what to do where that is known.
type Error struct {
	Op   string // "create", "copy", "read", "list" or "delete"
	Name string // the object's full address, such as s3://bucket/prefix/name
	Err  error
}

func (e *Error) Error() string { return e.Op + " " + e.Name + ": " + e.Err.Error() }

func (e *Error) Unwrap() error { return e.Err }
