package store

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"time"
)

// Policy says how long WithRetry keeps trying. The zero Policy tries once and
// has no watchdog.
type Policy struct {
	// Attempts is how many failures in a row end a call.
	Attempts int
	// ThrottledAttempts replaces Attempts, if larger, while the store asks to slow down.
	ThrottledAttempts int
	// StalledAttempts, if not zero, ends a call sooner when its attempts stall,
	// since each of those takes long.
	StalledAttempts int
	// Delay is the first pause. It doubles up to MaxDelay, and each pause is
	// shortened at random by up to half.
	Delay, MaxDelay time.Duration
	// Stall is how long an attempt may move no byte.
	Stall time.Duration
	// Quick, if not zero, is that for a call's first attempt. A connection that has gone silent
	// seldom comes back, and a new one costs little. It grows to suit a store that is slow.
	Quick time.Duration
}

// DefaultPolicy gives up on a dead store within about 3 s, on a throttling one
// within 20 s, and on a silent one after 21 s.
var DefaultPolicy = Policy{
	Attempts:          7,
	ThrottledAttempts: 11,
	StalledAttempts:   3,
	Delay:             50 * time.Millisecond,
	MaxDelay:          4 * time.Second,
	Stall:             10 * time.Second,
	Quick:             time.Second,
}

// BriskPolicy is for a caller that someone waits for, and that tries again later
// by itself. It gives up on a dead store within a second, and on a silent one after 3 s.
var BriskPolicy = Policy{
	Attempts:          4,
	ThrottledAttempts: 6,
	StalledAttempts:   2,
	Delay:             50 * time.Millisecond,
	MaxDelay:          time.Second,
	Stall:             1500 * time.Millisecond,
}

// backoff counts one call's failures since it last made progress.
type backoff struct {
	policy           Policy
	failures, stalls int
	delay            time.Duration
}

func (b *backoff) reset() { *b = backoff{policy: b.policy} }

// wait pauses and returns nil if the call that failed with err should be made
// again. Otherwise it returns the error to give up with.
func (b *backoff) wait(ctx context.Context, err error) error {
	if !Transient(err) {
		return err
	}
	if ctx.Err() != nil {
		return interrupted(ctx, err)
	}
	if b.spend(err) {
		if b.failures == 1 {
			return err
		}
		return fmt.Errorf("%w (tried %d times)", err, b.failures)
	}
	b.delay = max(b.policy.Delay, min(2*b.delay, b.policy.MaxDelay))
	select {
	case <-time.After(b.delay - rand.N(b.delay/2+1)):
		return nil
	case <-ctx.Done():
		return interrupted(ctx, err)
	}
}

// spend records a failure, and reports whether it was the last one allowed.
func (b *backoff) spend(err error) bool {
	b.failures++
	switch {
	case errors.Is(err, ErrThrottled):
		return b.failures >= max(b.policy.Attempts, b.policy.ThrottledAttempts)
	case errors.Is(err, ErrStalled):
		if b.stalls++; b.stalls == b.policy.StalledAttempts {
			return true
		}
	}
	return b.failures >= b.policy.Attempts
}

func interrupted(ctx context.Context, last error) error {
	if errors.Is(last, ctx.Err()) {
		return last
	}
	return fmt.Errorf("%w (%w)", last, ctx.Err())
}
