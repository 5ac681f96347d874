package wslog

import (
	"context"
	"slices"
	"sync"

	"github.com/cairn-workspaces/cairn/internal/listing"
	"github.com/cairn-workspaces/cairn/internal/lru"
	"github.com/cairn-workspaces/cairn/internal/pack"
	"github.com/cairn-workspaces/cairn/internal/wire"
)

// Trees keeps listings in memory for the logs of a process that reads many workspaces,
// and bounds what a hostile one can make it hold. The nil Trees keeps nothing.
type Trees struct {
	mostPaths  int64
	assembling chan struct{}
	// leastCost and mostCost bound what one chain counts for, and so how many are kept of any size.
	leastCost, mostCost int64
	chains              *lru.Cache[chainKey, *sync.Map] // of entry numbers, to their listings
	shards              *lru.Cache[shardKey, []listing.Change]
	entries             *lru.Cache[entryKey, keptEntry] // may be nil
}

type entryKey struct {
	workspace string
	number    uint64
}

type keptEntry struct {
	*Entry
	data []byte
}

// chainKey is the first entry of a chain. The listings of one chain share most of their nodes.
type chainKey struct {
	workspace string
	first     wire.ID
	rewritten uint64
}

// shardKey has the block too: a shard that is known by its hash alone may not be stored.
type shardKey struct {
	workspace string
	hash      wire.Hash
	block     pack.Block
}

// NewTrees returns room for about that many paths. No one listing may have more.
func NewTrees(paths int64) *Trees {
	const atOnce = 2
	return &Trees{
		mostPaths: paths, mostCost: paths, assembling: make(chan struct{}, atOnce),
		chains: lru.New[chainKey, *sync.Map](paths), shards: lru.New[shardKey, []listing.Change](paths / 4),
	}
}

// KeepEntries adds that many bytes of room for entries as they were stored, which spares each
// read of a save the decoding of its chain.
func (t *Trees) KeepEntries(bytes int64) { t.entries = lru.New[entryKey, keptEntry](bytes) }

func (t *Trees) entry(workspace string, number uint64) (_ keptEntry, found bool) {
	if t == nil || t.entries == nil {
		return keptEntry{}, false
	}
	return t.entries.Get(entryKey{workspace, number})
}

func (t *Trees) keepEntry(workspace string, entry *Entry, data []byte) {
	const overhead, heaviest = 1000, 4 << 20
	if weight := cap(data) + 3*entry.bodySize + overhead; t != nil && t.entries != nil && weight <= heaviest {
		t.entries.Put(entryKey{workspace, entry.Number}, keptEntry{entry, data}, int64(weight))
	}
}

// Forget drops what is kept of a workspace.
func (t *Trees) Forget(workspace string) {
	if t.entries != nil {
		t.entries.Drop(func(key entryKey) bool { return key.workspace == workspace })
	}
	t.chains.Drop(func(key chainKey) bool { return key.workspace == workspace })
	t.shards.Drop(func(key shardKey) bool { return key.workspace == workspace })
}

// Walking readies a log for a caller that reads its saves in order.
func (l *Log) Walking() {
	const room, leastChains, mostChains = 400_000, 3, 16 // a walk seldom goes back
	if l.Trees == nil {
		l.Trees = NewTrees(room)
		l.Trees.mostPaths, l.Trees.leastCost, l.Trees.mostCost = listing.MaxPaths, room/mostChains, room/leastChains
	}
}

// Rest frees what a walk has kept, for a caller that needs the memory for content.
func (l *Log) Rest() {
	l.Forget()
	l.Trees.Forget(l.Workspace)
}

// shard returns a decoded shard, if it is kept. Bases that follow each other share most of theirs.
func (t *Trees) shard(workspace string, shard pack.Piece) []listing.Change {
	if t == nil {
		return nil
	}
	changes, _ := t.shards.Get(shardKey{workspace, shard.Hash, *shard.Block})
	return changes
}

func (t *Trees) keepShard(workspace string, shard pack.Piece, changes []listing.Change) {
	if t == nil {
		return
	}
	cost := int64(0)
	for _, change := range changes {
		cost += pathCost(change.New)
	}
	t.shards.Put(shardKey{workspace, shard.Hash, *shard.Block}, changes, cost)
}

func pathCost(node *listing.Node) int64 {
	if node == nil {
		return 1
	}
	return 1 + int64(len(node.Pieces))/4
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
	if kept, found := t.chains.Get(chainKey{workspace, chain[0].ID, chain[0].Rewritten}); found {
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
	key := chainKey{workspace, first.ID, first.Rewritten}
	kept, found := t.chains.Get(key)
	if !found {
		const deltas = 500 // what the rest of a chain may add
		paths := int64(deltas)
		for node := range tree.Nodes() {
			paths += pathCost(node)
		}
		kept = t.chains.Put(key, new(sync.Map), min(max(paths, t.leastCost), t.mostCost))
	}
	kept.Store(entry.Number, tree)
}
