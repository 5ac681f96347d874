package wslog

import (
	"context"
	"slices"
	"sync"

	"github.com/cairn-workspaces/cairn/internal/listing"
	"github.com/cairn-workspaces/cairn/internal/lru"
	"github.com/cairn-workspaces/cairn/internal/wire"
)

// Trees keeps listings in memory for the logs of a process that reads many workspaces,
// and bounds what a hostile one can make it hold. The nil Trees keeps nothing.
type Trees struct {
	mostPaths  int64
	assembling chan struct{}
	chains     *lru.Cache[chainKey, *sync.Map] // of entry ids, to their listings
}

// chainKey is the first entry of a chain. The listings of one chain share most of their nodes.
type chainKey struct {
	workspace string
	first     wire.ID
}

// NewTrees returns room for about that many paths. No one listing may have more.
func NewTrees(paths int64) *Trees {
	const atOnce = 2
	return &Trees{mostPaths: paths, assembling: make(chan struct{}, atOnce), chains: lru.New[chainKey, *sync.Map](paths)}
}

// budget returns what one listing may take to decode.
func (t *Trees) budget() *listing.Budget {
	if t == nil {
		return new(listing.Budget)
	}
	return listing.NewBudget(t.mostPaths)
}

// admit waits for a turn to decode a whole listing.
func (t *Trees) admit(ctx context.Context) (done func(), err error) {
	if t == nil {
		return func() {}, nil
	}
	select {
	case t.assembling <- struct{}{}:
		return func() { <-t.assembling }, nil
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

// newest returns the last listing of a chain that is kept.
func (t *Trees) newest(workspace string, chain []*Entry) Held {
	if t == nil {
		return Held{}
	}
	if kept, found := t.chains.Get(chainKey{workspace, chain[0].ID}); found {
		for _, entry := range slices.Backward(chain) {
			if tree, found := kept.Load(entry.Number); found {
				return Held{Entry: entry.Number, Tree: tree.(*listing.Node)}
			}
		}
	}
	return Held{}
}

func (t *Trees) keep(workspace string, first, entry *Entry, tree *listing.Node) {
	if t == nil {
		return
	}
	key := chainKey{workspace, first.ID}
	kept, found := t.chains.Get(key)
	if !found {
		const deltas = 500 // what the rest of a chain may add
		paths := int64(deltas)
		for node := range tree.Nodes() {
			paths += 1 + int64(len(node.Pieces))/4
		}
		kept = t.chains.Put(key, new(sync.Map), paths)
	}
	kept.Store(entry.Number, tree)
}
