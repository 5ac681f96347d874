package store

import (
	"context"
	"errors"
	"fmt"
)

// Probe checks that s honours create-only writes, and fails with ErrUnsafe if
// it ignores or refuses them. It leaves an empty object at name, so that a later
// Probe of a sound store takes one request.
func Probe(ctx context.Context, s Store, name string) error {
	for range 2 {
		err := s.Create(ctx, name, nil)
		if errors.Is(err, ErrExists) {
			return nil
		}
		if err != nil {
			return err
		}
	}
	return &Error{Op: "create", Name: name, Err: fmt.Errorf(
		"%w: it let one name be written twice, so writers could replace each other's work; use a store that supports If-None-Match",
		ErrUnsafe)}
}
