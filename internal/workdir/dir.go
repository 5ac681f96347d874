// Package workdir is a directory as a writer of its workspace: it saves the disk
// to the log, and makes the disk equal to a save.
//
// Its invariants:
//
//   - A capture is in the local outbox, with its id, before its entry is sent. It
//     leaves only when that id has been seen in the log.
//   - The lineage names the save that the disk was last made equal to. A capture
//     goes on a branch only if that save is still the branch's head. A disk that
//     cannot prove its lineage has none.
//   - The disk is changed only where what it holds is in the store, and is marked
//     as restoring until the change is complete.
//   - A listing in the log names content in an archive only if all of it is there.
//   - Its listings name places that were good after the collection that its lineage gives.
//   - A pending archive counts only through an entry, which any cold start gives it.
package workdir

import (
	"context"
	"errors"
	"io/fs"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/cairn-workspaces/cairn/internal/fill"
	"github.com/cairn-workspaces/cairn/internal/fsys"
	"github.com/cairn-workspaces/cairn/internal/local"
	"github.com/cairn-workspaces/cairn/internal/pack"
	"github.com/cairn-workspaces/cairn/internal/progress"
	"github.com/cairn-workspaces/cairn/internal/store"
	"github.com/cairn-workspaces/cairn/internal/wslog"
)

// Remote is a store, and what a writer must know of its kind.
type Remote struct {
	store.Store
	// Endpoint is the server behind the store's address, if that can vary.
	Endpoint string
	// Path is set if the store is a directory, where a read costs next to nothing.
	Path string
	// Make creates the store if it is missing, where that is Cairn's to do.
	Make func() error
	// Linker is set if it can make links.
	Linker store.Linker
	// Sweeper is set if it keeps the parts of unfinished uploads.
	Sweeper store.Sweeper
	// Retrying, if set, returns the store with another policy for its retries.
	Retrying func(store.Policy) store.Store
}

// With returns the remote with another policy for its retries, if it makes any.
func (r Remote) With(policy store.Policy) Remote {
	if r.Retrying != nil {
		r.Store = r.Retrying(policy)
	}
	return r
}

// Config names a directory and its workspace.
type Config struct {
	local.Binding
	Home   local.Home
	Remote Remote
	// Archives is the fallback store, if Binding names one.
	Archives Remote
	Mode     wslog.Mode // overrides the workspace's
	Pod      bool       // the directory is that of a running pod
	Fill     *fill.Fill // of that pod, if it has one
	Progress *progress.Meter
	// RowsOnly is for an operation that reads no listing, and so is spared loading them.
	RowsOnly bool
	// CacheSize bounds the caches of all directories together. Zero is no bound.
	CacheSize int64
}

// Dir is a directory during one operation. Save and Restore need the directory's lock.
type Dir struct {
	Config
	State *local.State
	Log   *wslog.Log

	root      fsys.Dir
	folder    *local.Folder
	recording *errgroup.Group // see recordBesideClaim
	// With stored, it has neither; see Stored.Dir.
	stored *Stored
	pinned *wslog.State

	mu     sync.Mutex
	outage error // why the store is not being tried any more
}

// Open reads a directory's local state. With forget, it erases that first.
func Open(config Config, forget bool) (*Dir, error) {
	d := &Dir{Config: config, folder: config.Home.Folder(config.Binding)}
	d.Log = d.newLog()
	var err error
	if forget {
		err = d.folder.Erase()
	}
	if err == nil && config.RowsOnly {
		d.State, err = d.folder.LoadRows()
	} else if err == nil {
		d.State, err = d.folder.Load()
	}
	if err != nil {
		return nil, err
	}
	if d.root, err = fsys.OpenRoot(string(config.Root)); err != nil {
		return nil, &fs.PathError{Op: "open", Path: config.Root.String(), Err: err}
	}
	return d, nil
}

func (d *Dir) newLog() *wslog.Log {
	return wslog.New(&pack.Reader{Store: d.Remote, Archives: d.Archives.Store, Workspace: d.Workspace, Cache: d.folder.Cache(), Spooled: d.folder.SpoolFile})
}

// Close releases the directory.
func (d *Dir) Close() {
	if d.folder != nil && d.CacheSize > 0 && d.folder.Cache().Grown(d.CacheSize/64) {
		d.Home.CapCaches(d.CacheSize)
	}
	d.root.Close()
	d.root = -1
}

// Latest returns the workspace's present state. It fails if the log does not go
// on from what this directory has seen. On damage, see wslog.Log.Load.
func (d *Dir) Latest(ctx context.Context) (latest wslog.State, err error) {
	if d.pinned != nil {
		d.Log.See(*d.pinned)
		return *d.pinned, nil
	} else if d.stored != nil {
		return d.stored.latest(ctx, d.Log)
	}
	known := d.State.Log
	d.Log.See(known)
	var confirm errgroup.Group
	confirm.Go(func() error { return d.Log.Confirm(ctx, known) })
	latest, err = d.Log.Load(ctx, known)
	if unconfirmed := confirm.Wait(); errors.Is(unconfirmed, wslog.ErrReplaced) || err == nil && unconfirmed != nil {
		return wslog.State{}, unconfirmed
	}
	if err == nil && latest.Last < known.Last { // a listing that lags, as on NFS
		return known, nil
	}
	return latest, err
}

// past returns the state after the entry that follows a state. It is for a writer that
// has lost that entry, and whose listing of the log does not show it yet.
func (d *Dir) past(ctx context.Context, known wslog.State) (wslog.State, error) {
	winner, err := d.Log.Entry(ctx, known.Last+1)
	if err != nil {
		return known, err
	}
	return known.After(winner)
}

// noLog is for a Look that has no use for the head.
func (*Dir) noLog() (wslog.State, error) { return wslog.State{}, nil }

// remember makes the directory remember its workspace.
func (d *Dir) remember() error {
	if known, _, err := d.Home.Binding(string(d.Root)); err == nil && known == d.Binding {
		return nil
	}
	return d.Home.Bind(d.Binding)
}

// isOutage reports whether an error is the store's, and may pass.
func isOutage(ctx context.Context, err error) bool {
	return pack.IsOutage(err) && ctx.Err() == nil
}

// tolerate notes an outage, and passes any other error on.
func (d *Dir) tolerate(ctx context.Context, err error) error {
	if !isOutage(ctx, err) {
		return err
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.outage == nil {
		d.outage = err
	}
	return nil
}

func (d *Dir) down() error {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.outage
}
