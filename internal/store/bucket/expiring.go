package bucket

import (
	"context"
	"sync/atomic"
	"time"

	"golang.org/x/sync/singleflight"
)

// FetchTimeout bounds a fetch that its caller has left.
const FetchTimeout = 30 * time.Second

// Expiring keeps a token or a key until it nears its end. One fetch serves all who wait,
// and goes on if they give up, so that a slow one is there for their next attempt.
type Expiring[T any] struct {
	// Fetch returns a new value and its end, which is zero if it has none.
	Fetch func(context.Context) (T, time.Time, error)
	// Margin is how long before its end a value is replaced.
	Margin time.Duration

	held     atomic.Pointer[dated[T]]
	fetching singleflight.Group
}

type dated[T any] struct {
	value T
	end   time.Time
}

func (d *dated[T]) lasts(margin time.Duration) bool {
	return d != nil && (d.end.IsZero() || time.Until(d.end) > margin)
}

// Get returns the value. While it is being replaced, the old one serves for half the margin.
func (e *Expiring[T]) Get(ctx context.Context) (value T, err error) {
	held := e.held.Load()
	if held.lasts(e.Margin) {
		return held.value, nil
	}
	fetched := e.fetching.DoChan("", func() (any, error) {
		ctx, cancel := context.WithTimeout(context.Background(), FetchTimeout)
		defer cancel()
		value, end, err := e.Fetch(ctx)
		if err == nil {
			e.held.Store(&dated[T]{value, end.Round(0)}) // by the wall clock, which runs on while a machine sleeps
		}
		return value, err
	})
	if held.lasts(e.Margin / 2) {
		return held.value, nil
	}
	select {
	case result := <-fetched:
		return result.Val.(T), result.Err
	case <-ctx.Done():
		return value, ctx.Err()
	}
}
