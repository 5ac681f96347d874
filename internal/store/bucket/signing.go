package bucket

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/cairn-workspaces/cairn/internal/store"
)

const (
	signingTimeout = 5 * time.Second
	signingPause   = time.Minute
)

// Signing makes links by way of a service that may refuse or be down. Links only spare the
// server some traffic, so a failure is no error: there are then none for a while.
type Signing struct{ failed atomic.Pointer[dated[error]] }

// Link returns what sign does, or a link that says why it is lacking.
func (s *Signing) Link(ctx context.Context, sign func(context.Context) (store.Link, error)) (store.Link, error) {
	if failed := s.failed.Load(); failed.lasts(0) {
		return store.Link{Lacking: failed.value}, nil
	}
	bounded, cancel := context.WithTimeout(ctx, signingTimeout)
	defer cancel()
	link, err := sign(bounded)
	if err == nil || ctx.Err() != nil {
		return link, err
	}
	s.failed.Store(&dated[error]{err, time.Now().Add(signingPause)})
	return store.Link{Lacking: err}, nil
}
