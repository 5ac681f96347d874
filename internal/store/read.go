package store

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math"
)

// ErrTooLarge means that an object is larger than its reader allows.
var ErrTooLarge = errors.New("object is too large")

// Get returns exactly the given part of an object. It allocates part.Length
// bytes up front, so check a length that came from the store. A zero Length
// reads to the end with no bound; ReadAll has one.
func Get(ctx context.Context, s Store, name string, part Range) ([]byte, error) {
	body, err := s.Open(ctx, name, part)
	if err != nil {
		return nil, err
	}
	defer body.Close()
	if part.Length == 0 || part.AtMost {
		return io.ReadAll(body)
	}
	data := make([]byte, part.Length)
	if _, err := io.ReadFull(body, data); err != nil {
		return nil, err
	}
	return data, nil
}

// ReadAll returns a whole object, or ErrTooLarge as soon as it has read more
// than limit bytes.
func ReadAll(ctx context.Context, s Store, name string, limit int64) ([]byte, error) {
	body, err := s.Open(ctx, name, Range{})
	if err != nil {
		return nil, err
	}
	defer body.Close()
	data, err := io.ReadAll(io.LimitReader(body, min(limit, math.MaxInt64-1)+1))
	if err != nil {
		return nil, err
	}
	if int64(len(data)) > limit {
		return nil, &Error{Op: "read", Name: name, Err: fmt.Errorf("%w: the limit is %d bytes", ErrTooLarge, limit)}
	}
	return data, nil
}
