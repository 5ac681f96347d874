package bucket

import (
	"context"
	"errors"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
)

func TestExpiring(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var fetches atomic.Int64
		var down atomic.Bool
		e := Expiring[int64]{Margin: 10 * time.Minute, Fetch: func(context.Context) (int64, time.Time, error) {
			if time.Sleep(2 * time.Second); down.Load() {
				return 0, time.Time{}, errors.New("down")
			}
			return fetches.Add(1), time.Now().Add(time.Hour), nil
		}}
		want := func(when string, after, patience time.Duration, value int64) {
			t.Helper()
			time.Sleep(after)
			ctx, cancel := context.WithTimeout(t.Context(), patience)
			defer cancel()
			if got, err := e.Get(ctx); got != value || (err == nil) != (value != 0) {
				t.Errorf("%s: got %d, %v; want %d", when, got, err, value)
			}
		}
		want("too soon", 0, 1500*time.Millisecond, 0)
		want("on the next attempt", 0, 1500*time.Millisecond, 1)
		want("while it lasts", 45*time.Minute, 0, 1)
		want("while it is replaced", 6*time.Minute, 0, 1)
		want("once it is replaced", time.Minute, 0, 2)
		down.Store(true)
		want("early in an outage", 51*time.Minute, time.Minute, 2)
		want("late in it", 5*time.Minute, time.Minute, 0)
		down.Store(false)
		want("after it", 0, time.Minute, 3)
	})
}
