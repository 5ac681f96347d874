package server

import (
	"context"
	"strings"

	"golang.org/x/sync/semaphore"

	"github.com/cairn-workspaces/cairn/internal/lru"
)

// The bytes of bodies that may be in memory at once: of all workspaces, and of one, so that
// its slow uploads hold up no other. The entry of a small turn waits for neither.
const (
	bufferedBytes  = 160 << 20
	workspaceShare = 48 << 20
	unbuffered     = 64 << 10
)

type buffers struct {
	all    *semaphore.Weighted
	shares *lru.Cache[string, *semaphore.Weighted]
}

func newBuffers() *buffers {
	return &buffers{all: semaphore.NewWeighted(bufferedBytes), shares: lru.New[string, *semaphore.Weighted](10_000)}
}

// take waits for room for the object with a name.
func (b *buffers) take(ctx context.Context, name string, size int64) (release func(), err error) {
	if size <= unbuffered {
		return func() {}, nil
	}
	workspace, _, _ := strings.Cut(name, "/")
	share := b.shares.Put(workspace, semaphore.NewWeighted(workspaceShare), 1)
	if err := share.Acquire(ctx, size); err != nil {
		return nil, err
	}
	if err := b.all.Acquire(ctx, size); err != nil {
		share.Release(size)
		return nil, err
	}
	return func() {
		b.all.Release(size)
		share.Release(size)
	}, nil
}
