package workdir

import (
	"cmp"
	"context"
	"errors"
	"strings"
	"sync"

	"github.com/cairn-workspaces/cairn/internal/local"
	"github.com/cairn-workspaces/cairn/internal/lru"
	"github.com/cairn-workspaces/cairn/internal/pack"
	"github.com/cairn-workspaces/cairn/internal/store"
	"github.com/cairn-workspaces/cairn/internal/wire"
	"github.com/cairn-workspaces/cairn/internal/wslog"
)

// What a Fleet keeps in memory.
const (
	cachedBytes      = 48 << 20
	cachedEntries    = 16 << 20
	cachedPaths      = 600_000
	cachedWorkspaces = 1500
)

// Fleet is the workspaces of a store, for a process that has none of their directories.
// All that it keeps is a shortcut: each read asks the store whether there is more.
type Fleet struct {
	Remote, Archives Remote

	once       sync.Once
	cached     *store.Cache
	trees      *wslog.Trees
	workspaces *lru.Cache[string, *Stored]
}

// Workspace returns one of them, which need not exist. The fields are not read again after this.
func (f *Fleet) Workspace(name string) *Stored {
	f.once.Do(func() {
		f.cached = store.WithCache(f.Remote.Store, cachedBytes, func(name string) bool {
			_, _, isEntry := wslog.EntryNamed(name)
			return isEntry || strings.Contains(name, "/packs/")
		})
		f.trees, f.workspaces = wslog.NewTrees(cachedPaths), lru.New[string, *Stored](cachedWorkspaces)
		f.trees.KeepEntries(cachedEntries)
	})
	if s, found := f.workspaces.Get(name); found {
		return s
	}
	return f.workspaces.Put(name, &Stored{fleet: f, name: name}, 1)
}

// Stored is one workspace of a Fleet.
type Stored struct {
	fleet *Fleet
	name  string

	mu    sync.Mutex
	state wslog.State
}

// Log returns the workspace's log, for one operation.
func (s *Stored) Log() *wslog.Log {
	log := wslog.New(&pack.Reader{Store: s.fleet.cached, Archives: s.fleet.Archives.Store, Workspace: s.name})
	log.Trees = s.fleet.trees
	log.See(s.known())
	return log
}

// Dir returns a directory with no disk, for one operation that only reads. With a
// state, that is what it takes the workspace's present to be.
func (s *Stored) Dir(pinned *wslog.State) *Dir {
	config := Config{Binding: local.Binding{Workspace: s.name}, Remote: s.fleet.Remote, Archives: s.fleet.Archives}
	return &Dir{Config: config, State: local.Empty(), Log: s.Log(), root: -1, stored: s, pinned: pinned}
}

func (s *Stored) known() wslog.State {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.state
}

func (s *Stored) learn(state wslog.State) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if state.Last <= s.state.Last {
		return
	}
	if s.state.Last != 0 && state.Collection.Purge != s.state.Collection.Purge {
		s.forget()
	}
	s.state = state
}

// forget drops what is kept in memory of a workspace that was purged or deleted.
func (s *Stored) forget() {
	s.fleet.cached.Forget(s.name)
	s.fleet.trees.Forget(s.name)
}

// Latest returns the workspace's present state. That is one request if nothing has changed.
func (s *Stored) Latest(ctx context.Context) (wslog.State, error) { return s.latest(ctx, s.Log()) }

func (s *Stored) latest(ctx context.Context, log *wslog.Log) (state wslog.State, err error) {
	const oneByOne = 3 // then a listing says how many more there are
	state = s.known()
	defer func() {
		if log.See(state); errors.Is(err, wslog.ErrDeleted) && state.Last != 0 {
			s.mu.Lock()
			defer s.mu.Unlock()
			s.state = wslog.State{}
			s.forget()
		}
	}()
	for probes := 0; state.Last != 0 && probes < oneByOne; probes++ {
		entry, err := log.Entry(ctx, state.Last+1)
		if errors.Is(err, store.ErrNotFound) {
			s.learn(state)
			return state, nil
		}
		if err != nil {
			return state, err
		}
		if state, err = state.After(entry); err != nil {
			return state, log.Damaged(pack.Object{Entry: entry.Number}, err)
		}
	}
	latest, err := log.Load(ctx, state)
	if err != nil {
		return latest, err
	}
	s.learn(state)
	s.learn(latest)
	return s.known(), nil
}

// HasEntry reports whether the log has an entry, without loading the workspace.
func (f *Fleet) HasEntry(ctx context.Context, workspace string, number uint64) (bool, error) {
	_, err := store.Get(ctx, f.Remote, pack.Object{Entry: number}.Name(workspace), store.Range{Length: 1})
	if errors.Is(err, store.ErrNotFound) {
		return false, nil
	}
	if errors.Is(err, store.ErrShort) || errors.Is(err, store.ErrKey) || errors.Is(err, wire.ErrCorrupt) { // reading it will show what is wrong
		return true, nil
	}
	return err == nil, err
}

// Accept creates an entry for a writer elsewhere, if it is a sound next entry, and returns the
// states on both sides of it. See
// wslog.Log.Admit. One whose number is taken fails with store.ErrExists.
func (s *Stored) Accept(ctx context.Context, number uint64, data []byte, trusted bool) (before, after wslog.State, err error) {
	log, name := s.Log(), pack.Object{Entry: number}.Name(s.name)
	if entry, err := wslog.Decode(data, number); trusted && (errors.Is(err, wslog.ErrDeleted) || err == nil && (entry.Stub || entry.Collects())) {
		return before, after, s.acceptUnchecked(ctx, number, data)
	}
	// An entry that follows the one known here needs no request but its own creation.
	if before = s.known(); number > before.Last+1 {
		if before, err = s.latest(ctx, log); errors.Is(err, wslog.ErrDeleted) { // the writer then reads a tombstone
			return wslog.State{}, after, &store.Error{Op: "create", Name: name, Err: store.ErrExists}
		} else if err != nil {
			return wslog.State{}, after, err
		}
	}
	switch {
	case number <= before.Last:
		err = &store.Error{Op: "create", Name: name, Err: store.ErrExists}
	case number > before.Last+1:
		err = wslog.ErrReplaced
	default:
		if after, err = log.Admit(ctx, before, data, trusted); err == nil {
			err = s.fleet.cached.Create(ctx, name, data)
		}
	}
	if err == nil {
		s.learn(after)
	}
	return before, after, err
}

// acceptUnchecked creates an entry that needs no state before it: that may be damaged, or
// be only stubs while the workspace is being moved here.
func (s *Stored) acceptUnchecked(ctx context.Context, number uint64, data []byte) error {
	if number > 1 {
		if follows, err := s.fleet.HasEntry(ctx, s.name, number-1); !follows {
			return cmp.Or(err, wslog.ErrReplaced)
		}
	}
	return s.fleet.Remote.Create(ctx, pack.Object{Entry: number}.Name(s.name), data)
}
