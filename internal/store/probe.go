package store

import (
	"context"
	"errors"
	"fmt"
)

const probeText = "Cairn writes this object twice, to check that the store refuses the second write.\n"

// Probe checks that s honours create-only writes, and fails with ErrUnsafe if
// it ignores or refuses them. It leaves a small object at name, so that a later
// Probe of a sound store takes one request.
func Probe(ctx context.Context, s Store, name string) error {
	for range 2 {
		err := s.Create(ctx, name, []byte(probeText))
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
