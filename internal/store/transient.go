package store

import (
	"context"
	"errors"
	"slices"
)

// The transient errors that have a retry budget of their own.
var (
	// ErrThrottled means that the store is up and asks for fewer requests.
	ErrThrottled = errors.New("store is throttling requests")
	// ErrStalled means that no byte moved for Policy.Stall.
	ErrStalled = errors.New("connection stalled")
)

var (
	errPermanent = errors.New("permanent failure")
	lasting      = []error{
		ErrNotFound, ErrExists, ErrShort, ErrNoStore, ErrDenied, ErrUnsafe,
		ErrInvalid, ErrTooLarge, errPermanent, context.Canceled,
	}
)

// Transient reports whether the call that failed with err may succeed if it is
// simply made again. Unknown errors are transient, as every call is safe to repeat.
func Transient(err error) bool {
	return err != nil && !slices.ContainsFunc(lasting, func(kind error) bool { return errors.Is(err, kind) })
}

// Permanent marks err as not Transient, and keeps its message.
func Permanent(err error) error { return permanentError{err} }

type permanentError struct{ error }

func (e permanentError) Unwrap() []error { return []error{e.error, errPermanent} }
