package fleet

import (
	"cmp"
	"context"
	"sync"
	"time"

	"github.com/cairn-workspaces/cairn/internal/access"
	"github.com/cairn-workspaces/cairn/internal/httpapi"
)

// mostWatchers bounds one token's streams on a replica, since each keeps asking the store.
const mostWatchers = 200

// watchers counts the streams of each token.
type watchers struct {
	mu     sync.Mutex
	counts map[string]int
}

func (w *watchers) add(token string, change int) int {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.counts[token] += change; w.counts[token] == 0 {
		delete(w.counts, token)
	}
	return w.counts[token]
}

// Watch calls see with the workspace now, and again whenever it may have changed, until
// see fails, the context ends or the token does. Writers that go straight to the store tell
// nobody, so it also looks every few seconds.
func (f *Fleet) Watch(ctx context.Context, who access.Grant, name string, see func(*Project) error) error {
	const every = 2 * time.Second
	defer f.watchers.add(who.ID, -1)
	if f.watchers.add(who.ID, 1) > mostWatchers {
		return httpapi.Failf(httpapi.ErrRateLimited, "this token has %d streams of events open; close some, or use another token", mostWatchers)
	}
	wakes, cancel := f.Catalog.Subscribe(changesTopic(name))
	defer cancel()
	for {
		p, err := f.Open(ctx, who, name)
		if err == nil {
			err = cmp.Or(f.Recheck(ctx, who), ctx.Err())
		}
		if err == nil {
			err = see(p)
		}
		if err != nil {
			return err
		}
		select {
		case <-wakes:
		case <-time.After(every):
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}
