package wslog

import (
	"context"
	"errors"
	"slices"
	"sort"
	"sync"
	"time"

	"github.com/cairn-workspaces/cairn/internal/lru"
	"github.com/cairn-workspaces/cairn/internal/pack"
	"github.com/cairn-workspaces/cairn/internal/wire"
)

// Collection is a base that holds all entries before it anew: with what retention
// keeps, and where that lies now. The zero Collection is that of a log which has had none.
type Collection struct {
	Entry    uint64 `json:"entry"`
	Previous uint64 `json:"previous,omitempty"`
	// Purge is the newest collection that took paths out of history, and so changed commits.
	Purge uint64     `json:"purge,omitempty"`
	Index pack.Piece `json:"index"` // as JSON
}

func (c Collection) valid(last uint64) bool {
	return c == Collection{} || c.Entry <= last && c.Previous < c.Entry && c.Purge <= c.Entry && validPieces([]pack.Piece{c.Index})
}

// Index is the part of a collection that is too large for every base to repeat.
type Index struct {
	Volumes []Volume `json:"volumes"`
	// Kept is the packs and tarballs that the volumes need, by their names below the workspace.
	Kept []string `json:"kept,omitempty"`
	// Retired is what nothing needs, and may not have been removed yet.
	Retired []Retirement `json:"retired,omitempty"`
	// Due is when retention will next thin a save, if it ever will.
	Due time.Time `json:"due,omitzero"`
}

// Volume is a run of rewritten entries: for each, its id and then its body as bytes.
type Volume struct {
	First uint64     `json:"first"`
	Count uint64     `json:"count"`
	Piece pack.Piece `json:"piece"`
}

// Retirement is the entries that one collection rewrote for the first time, and the
// objects that it left behind. No later entry names any of them.
type Retirement struct {
	Time    time.Time `json:"time"`
	First   uint64    `json:"first"`
	Last    uint64    `json:"last"`
	Objects []string  `json:"objects,omitempty"`
}

// Retires returns all the objects of the retirements.
func (x *Index) Retires() map[string]bool {
	names := map[string]bool{}
	for _, retired := range x.Retired {
		for _, name := range retired.Objects {
			names[name] = true
		}
	}
	return names
}

// collected is a collection, and what a log has read of it.
type collected struct {
	Collection
	index   fetched[*Index]
	volumes *lru.Cache[uint64, *fetched[[]shelved]]
}

// shelved decodes an entry of a volume, the first time that it is called.
type shelved func() (*Entry, error)

// fetched is a value that is read at most once, unless that fails.
type fetched[T any] struct {
	mu    sync.Mutex
	done  bool
	value T
}

func (f *fetched[T]) get(read func() (T, error)) (_ T, err error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if !f.done {
		f.value, err = read()
		f.done = err == nil
	}
	return f.value, err
}

// See makes the log read history as the newest collection of a state has it, unless it
// has seen a newer one.
func (l *Log) See(state State) {
	const volumes = 16
	for {
		seen := l.newest.Load()
		if state.Collection.Entry == 0 || seen != nil && seen.Entry >= state.Collection.Entry ||
			l.newest.CompareAndSwap(seen, &collected{Collection: state.Collection, volumes: lru.New[uint64, *fetched[[]shelved]](volumes)}) {
			return
		}
	}
}

// Collected returns the entry of the newest collection that the log has seen, or zero.
func (l *Log) Collected() uint64 {
	if seen := l.newest.Load(); seen != nil {
		return seen.Entry
	}
	return 0
}

// Overtaken reports whether a failure may be due to a collection after the one that was seen, so
// that the work is worth doing again. The log has then seen it. If the store does not say, that
// becomes the failure: what looked like damage may be none.
func (l *Log) Overtaken(ctx context.Context, seen uint64, failure *error) bool {
	if !errors.Is(*failure, wire.ErrCorrupt) && !errors.Is(*failure, ErrCollected) {
		return false
	}
	if _, err := l.Load(ctx, State{}); err != nil && !errors.Is(err, wire.ErrCorrupt) {
		*failure = err
		return false
	}
	return l.Collected() > seen
}

// Index returns that of the newest collection that the log has seen. It is empty if there is none.
func (l *Log) Index(ctx context.Context) (*Index, error) { return l.indexOf(ctx, l.newest.Load()) }

func (l *Log) indexOf(ctx context.Context, c *collected) (*Index, error) {
	if c == nil {
		return new(Index), nil
	}
	return c.index.get(func() (*Index, error) {
		text, err := l.Reader.Load(ctx, []pack.Piece{c.Index})
		index := new(Index)
		if err == nil && (decodeJSON(text, index) != nil || !index.covers(c.Entry)) {
			err = l.Damaged(pack.Object{Entry: c.Entry}, wire.Corruptf("the index of collection %d does not hold its entries", c.Entry))
		}
		return index, err
	})
}

func (x *Index) covers(entry uint64) bool {
	next := uint64(1)
	for _, volume := range x.Volumes {
		if volume.First != next || volume.Count == 0 || volume.Count > entry || !validPieces([]pack.Piece{volume.Piece}) {
			return false
		}
		next += volume.Count
	}
	return next == entry && !slices.ContainsFunc(x.Retired, func(r Retirement) bool { return r.First == 0 || r.First > r.Last || r.Last >= entry })
}

// rewritten returns an entry from before the newest collection that the log has seen.
func (l *Log) rewritten(ctx context.Context, number uint64) (*Entry, error) {
	c := l.newest.Load()
	if number == 0 {
		return nil, wire.Corruptf("there is no entry 0")
	}
	index, err := l.indexOf(ctx, c)
	if err != nil {
		return nil, err
	}
	volume := index.Volumes[sort.Search(len(index.Volumes), func(i int) bool { return index.Volumes[i].First > number })-1]
	items, err := c.volumes.Put(volume.First, new(fetched[[]shelved]), 1).get(func() (items []shelved, _ error) {
		content, err := l.Reader.Load(ctx, []pack.Piece{volume.Piece})
		for d := wire.NewDecoder(content); err == nil && d.Left() > 0 && uint64(len(items)) < volume.Count; err = d.Err() {
			item, entry := d.Bytes(len(wire.ID{})+maxBody), &Entry{Number: volume.First + uint64(len(items)), Rewritten: c.Entry}
			items = append(items, sync.OnceValues(func() (*Entry, error) { return entry, entry.readBody(item[copy(entry.ID[:], item):]) }))
		}
		if err == nil && uint64(len(items)) < volume.Count {
			err = wire.Corruptf("the volume of history from entry %d is cut short", volume.First)
		}
		return items, err
	})
	var entry *Entry
	if err == nil {
		entry, err = items[number-volume.First]()
	}
	if err != nil {
		return nil, l.Damaged(volume.Piece.Block.Object, err)
	}
	return entry, nil
}

// Survivors returns which objects a writer may still name that it could after an earlier
// collection, or has stored since. Where that cannot be told, it is none.
func (l *Log) Survivors(ctx context.Context, since uint64) (func(pack.Object) bool, error) {
	c := l.newest.Load()
	if c == nil || c.Previous != since || c.Purge > since {
		return func(pack.Object) bool { return false }, nil
	}
	index, err := l.indexOf(ctx, c)
	if err != nil {
		return nil, err
	}
	retired, known := index.Retires(), map[pack.Object]bool{}
	return func(object pack.Object) bool {
		survives, seen := known[object]
		if !seen {
			survives = object.Entry > c.Entry || object.Entry == 0 && !retired[object.Below()]
			known[object] = survives
		}
		return survives
	}, nil
}
