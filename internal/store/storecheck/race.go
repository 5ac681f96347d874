package storecheck

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/cairn-workspaces/cairn/internal/store"
)

const (
	writers = 8
	rounds  = 5
	// entrySize is large enough for the uploads to overlap, which catches a
	// store that checks the name only before it reads the body.
	entrySize = 32 << 10
)

func (t *trial) race(ctx context.Context) (string, error) {
	for round := range rounds {
		if err := Race(ctx, t.store, t.reserve(fmt.Sprintf("race-%d", round))); err != nil {
			return "", err
		}
	}
	return fmt.Sprintf("one winner among %d writers, %d times", writers, rounds), nil
}

// Race has several writers create name at once. It fails unless exactly one of
// them wins and the object holds that writer's bytes.
func Race(ctx context.Context, s store.Store, name string) error {
	var (
		entries [writers][]byte
		errs    [writers]error
		done    sync.WaitGroup
		start   = make(chan struct{})
	)
	for i := range writers {
		entries[i] = randomBytes(entrySize)
		done.Go(func() {
			<-start
			errs[i] = s.Create(ctx, name, entries[i])
		})
	}
	close(start)
	done.Wait()

	winners := 0
	for _, err := range errs {
		if err == nil {
			winners++
		} else if !errors.Is(err, store.ErrExists) {
			return err
		}
	}
	if winners == 0 {
		return fmt.Errorf("none of %d writers was told that it won; a reply may have been lost, so check again", writers)
	}
	if winners > 1 {
		return fmt.Errorf("%w: %d of %d writers of one name were told that they won; use another store", store.ErrUnsafe, winners, writers)
	}
	stored, err := store.ReadAll(ctx, s, name, entrySize)
	if err == nil && !bytes.Equal(stored, entries[slices.Index(errs[:], nil)]) {
		return fmt.Errorf("%w: the stored bytes are not the winner's; use another store", store.ErrUnsafe)
	}
	return err
}
