package store

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"
)

// watchdog cancels one attempt when it makes no progress. Its clock runs only
// inside guard, so a caller that is slow to read never trips it.
type watchdog struct {
	ctx     context.Context // the attempt's
	cancel  context.CancelCauseFunc
	limit   time.Duration
	timer   *time.Timer
	running atomic.Bool
	fed     atomic.Pointer[time.Time]
	slowest *atomic.Int64 // gets the longest silence that ended
}

type watchdogKey struct{}

// Progress returns the function that a Store calls whenever bytes move during
// a call made with ctx. It tells a slow upload or listing from a stalled one.
func Progress(ctx context.Context) func() {
	if w, ok := ctx.Value(watchdogKey{}).(*watchdog); ok {
		return w.feed
	}
	return func() {}
}

func newWatchdog(ctx context.Context, limit time.Duration, slowest *atomic.Int64) *watchdog {
	w := &watchdog{limit: limit, slowest: slowest}
	ctx, w.cancel = context.WithCancelCause(ctx)
	w.ctx = context.WithValue(ctx, watchdogKey{}, w)
	w.timer = time.AfterFunc(limit, func() {
		if w.running.Load() {
			w.cancel(ErrStalled)
		}
	})
	return w
}

func (w *watchdog) feed() {
	w.timer.Reset(w.limit)
	now := time.Now()
	if last := w.fed.Swap(&now); last != nil && w.running.Load() && int64(now.Sub(*last)) > w.slowest.Load() {
		w.slowest.Store(int64(now.Sub(*last)))
	}
}

// guard runs step on the clock. If the watchdog cut it short, the error says
// so in place of "context canceled".
func (w *watchdog) guard(op, name string, step func() error) error {
	w.feed()
	w.running.Store(w.limit > 0)
	err := step()
	if err == nil {
		w.feed()
	}
	w.running.Store(false)
	if !errors.Is(context.Cause(w.ctx), ErrStalled) || !errors.Is(err, context.Canceled) && !errors.Is(err, ErrStalled) {
		return err
	}
	if failed, ok := errors.AsType[*Error](err); ok {
		name = failed.Name
	}
	return &Error{Op: op, Name: name, Err: fmt.Errorf("%w: nothing moved for %v; check the network and the store's address", ErrStalled, w.limit)}
}

func (w *watchdog) release() {
	w.timer.Stop()
	w.cancel(nil)
}
