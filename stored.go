package cairn

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	"github.com/cairn-workspaces/cairn/internal/sealed"
	"github.com/cairn-workspaces/cairn/internal/store"
	"github.com/cairn-workspaces/cairn/internal/workdir"
	"github.com/cairn-workspaces/cairn/internal/wslog"
)

// Store is the workspaces of a store, for a program that has none of their directories.
// It keeps what it has read in memory, within bounds, and is never out of date for that:
// a call costs one request if its workspace has not changed. It is safe for concurrent use.
type Store struct {
	shared *Workspace
	fleet  *workdir.Fleet
}

// OpenStore opens the store that the options name, or the default one. It makes no request.
func OpenStore(ctx context.Context, options Options) (_ *Store, err error) {
	defer explain(&err)
	if err := options.complete(); err != nil {
		return nil, err
	}
	options.Mode = "" // that is one writer's setting
	w := &Workspace{options: options, store: options.Store, fallback: options.FallbackStore}
	if w.store == "" {
		if w.store, err = defaultStore(); err != nil {
			return nil, err
		}
	}
	if w.fallback == w.store {
		w.fallback = ""
	}
	if err := w.openStores(ctx); err != nil {
		return nil, err
	}
	return &Store{shared: w, fleet: &workdir.Fleet{Remote: w.remote, Archives: w.archives}}, nil
}

// Address returns where the store is.
func (s *Store) Address() string { return s.shared.store }

// Home returns the directory for local state.
func (s *Store) Home() string { return s.shared.options.Home }

// Engine is for Cairn's own server. It is no part of the API that is promised to last.
func (s *Store) Engine() *workdir.Fleet { return s.fleet }

// Raw is for Cairn's own server, as Engine is. It returns the stores with their bytes as they are stored.
func (s *Store) Raw() (remote, archives *workdir.Remote) {
	return &s.shared.encryption.raw, &s.shared.encryption.rawArchives
}

// Keys is for Cairn's own server, as Engine is.
func (s *Store) Keys(workspace string) sealed.Keys { return s.shared.encryption.keys(workspace) }

// Arbitrate is for Cairn's own server, before it serves. It puts an arbiter of create-only
// writes below encryption, where that decides on key objects too and sees no plain text.
func (s *Store) Arbitrate(arbiter func(store.Store) store.Store) {
	e := s.shared.encryption
	e.raw.Store, e.raw.Retrying = arbiter(e.raw.Store), nil
	s.fleet.Remote, s.fleet.Archives = e.remotes()
}

// ServeMixed is for Cairn's own server, before it serves. With a key, it goes on serving
// the workspaces that are not encrypted, and tells of each once.
func (s *Store) ServeMixed(onPlain func(workspace string)) {
	config := &s.shared.encryption.Config
	config.Server, config.AllowPlain, config.OnPlain = true, true, onPlain
}

// EncryptsAll reports whether there is a key, and no leave to go without encryption.
func (s *Store) EncryptsAll() bool {
	return s.shared.options.KeyFile != "" && !s.shared.options.AllowPlain
}

// Names returns the names of the store's workspaces, in order.
func (s *Store) Names(ctx context.Context) (names []string, err error) {
	defer explain(&err)
	return s.shared.names(ctx)
}

// Workspace returns a workspace with no directory. Its history is read as any other's. A
// change is made to the head of main, and a checkpoint is of what was autosaved there.
// The calls that need a directory, such as Restore and Status, fail.
func (s *Store) Workspace(name string) (*Workspace, error) {
	if err := CheckName(name); err != nil {
		return nil, err
	}
	w := s.shared.clone()
	w.name, w.remote, w.archives, w.stored = name, s.fleet.Remote, s.fleet.Archives, s.fleet.Workspace(name)
	return w, nil
}

// Summary is how a workspace stands in its store.
type Summary struct {
	Workspace string `json:"workspace"`
	// Entries counts all changes to the workspace, so it grows with each.
	Entries     uint64 `json:"entries"`
	Checkpoints uint64 `json:"checkpoints"`
	Mode        Mode   `json:"mode"`
	// Head is the last checkpoint of main, or nil for a new workspace. Autosaved is set if a save has followed it.
	Head      *Checkpoint `json:"head"`
	Autosaved bool        `json:"autosaved"`
	SavedAt   time.Time   `json:"saved_at,omitzero"`
	Rescued   []string    `json:"rescued"`
	// Published is the newest tag of each subdomain, the newest first.
	Published []Tag `json:"published"`
	// Claim is the newest pod's, and zero if there has been none or it has stopped.
	Claim uint64 `json:"claim"`
	Host  string `json:"host,omitempty"`
	// Uncollected is set if it has changed since its last collection. Purge grows with each purge.
	Uncollected bool   `json:"uncollected"`
	Purge       uint64 `json:"purge,omitempty"`
}

// Pin returns the workspace's summary, and the workspace as of then: reads through it
// agree with each other, and make no further request for what is new.
func (w *Workspace) Pin(ctx context.Context) (pinned *Workspace, summary *Summary, err error) {
	defer explain(&err)
	err = w.read(ctx, func(dir *workdir.Dir) error {
		state, err := dir.Latest(ctx)
		if err != nil {
			return err
		}
		pinned = w.clone()
		pinned.pinned = &state
		summary, err = summarize(ctx, dir, state)
		return err
	})
	return pinned, summary, err
}

func summarize(ctx context.Context, dir *workdir.Dir, state wslog.State) (*Summary, error) {
	s := &Summary{
		Workspace: dir.Workspace, Entries: state.Last, Checkpoints: state.Checkpoints, Mode: cmp.Or(Mode(state.Settings.Mode), GitOnly),
		Rescued: state.Rescued(), Published: []Tag{}, Uncollected: state.Last != state.Collection.Entry, Purge: state.Collection.Purge,
	}
	if state.Last == 0 {
		return s, nil
	}
	if !state.Claim.Ended {
		s.Claim, s.Host = state.Claim.Entry, state.Claim.Host
	}
	head := state.Branches[wslog.Main]
	row, err := dir.Log.RowIn(ctx, state, head)
	if s.Head, s.Autosaved, s.SavedAt = new(labelsOf(state).checkpoint(row)), row.Entry != head, row.Time; err == nil && s.Autosaved {
		var entry *wslog.Entry
		if entry, err = dir.Log.Entry(ctx, head); err == nil {
			s.SavedAt = entry.Time
		}
	}
	if names := slices.Collect(maps.Values(state.Published())); err == nil && len(names) > 0 {
		var tags []wslog.Tag
		tags, err = dir.Log.Tags(ctx, state, names...)
		for _, tag := range tags {
			s.Published = append(s.Published, tagOf(tag))
		}
	}
	return s, err
}

// changeStored makes a change to a workspace with no directory, after taking in any
// archive that a dead pod left.
func (w *Workspace) changeStored(ctx context.Context, change func() error) error {
	author, err := w.author()
	if err == nil {
		err = w.stored.Recover(ctx, author)
	}
	if err != nil {
		return err
	}
	return change()
}

func (w *Workspace) checkpointStored(ctx context.Context, options workdir.SaveOptions) (result *CheckpointResult, err error) {
	err = w.changeStored(ctx, func() error {
		dir, saved, err := w.stored.Save(ctx, options)
		if err == nil {
			result = new(resultOf(dir, saved))
		}
		return err
	})
	return result, err
}

func (w *Workspace) moveStored(ctx context.Context, options workdir.MoveOptions) (result *ChangeResult, err error) {
	move := func() error {
		dir, moved, err := w.stored.Move(ctx, options)
		if moved == nil {
			return err
		}
		if result = changeResult(dir, moved, options.DryRun); err != nil {
			return result.errConflicts(options)
		}
		return nil
	}
	if options.DryRun {
		err = move()
	} else {
		err = w.changeStored(ctx, move)
	}
	return result, err
}

// HasName reports whether a tag or a checkpoint has a name, in a workspace that is pinned.
func (w *Workspace) HasName(name string) bool {
	if w.pinned == nil {
		return false
	}
	_, found := w.pinned.Named(name)
	return found
}

// Traffic counts the requests that the store has been sent.
func (s *Store) Traffic() Traffic { return trafficOf(s.shared.traffic) }
