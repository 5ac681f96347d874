package cairn

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/cairn-workspaces/cairn/internal/collect"
	"github.com/cairn-workspaces/cairn/internal/pack"
	"github.com/cairn-workspaces/cairn/internal/store"
	"github.com/cairn-workspaces/cairn/internal/workdir"
	"github.com/cairn-workspaces/cairn/internal/wslog"
)

// DefaultGrace is how long what a collection retires stays in the store.
const DefaultGrace = 24 * time.Hour

// GCOptions tune a collection. All may be left empty.
type GCOptions struct {
	// Grace is how long what is retired stays for readers, and how old an upload must be
	// to count as abandoned. Nil is [DefaultGrace]. No work is lost with less, but a
	// reader or a writer may have to start again.
	Grace *time.Duration
	// DryRun only reports.
	DryRun bool
	// Now is the time that retention goes by, instead of the clock.
	Now time.Time
}

// GCResult is what a collection did or, in a dry run, would do.
type GCResult struct {
	Workspace string `json:"workspace"`
	DryRun    bool   `json:"dry_run"`
	// Collected is false if nothing had changed since the last one, so that it only swept.
	Collected bool `json:"collected"`
	// ThinnedCheckpoints have lost their deps and state, and DroppedAutosaves all.
	ThinnedCheckpoints int   `json:"thinned_checkpoints"`
	DroppedAutosaves   int   `json:"dropped_autosaves"`
	BytesRepacked      int64 `json:"bytes_repacked"`
	// Removed is what has gone, and Waiting what the first collection after the grace period removes.
	Removed Objects `json:"removed"`
	Waiting Objects `json:"waiting"`
	// Unread is damaged objects, which were left as they are.
	Unread []string `json:"unread"`
	// Due is when there will next be something to do, if nothing is saved meanwhile.
	Due time.Time `json:"due,omitzero"`
}

// Objects is a number of stored objects, and their bytes.
type Objects struct {
	Objects int   `json:"objects"`
	Bytes   int64 `json:"bytes"`
}

// GC thins the workspace's history by its [Policy], repacks what stays, and removes from the
// store what nothing needs. It is safe beside any writer, reader or other collection, and
// can be interrupted. With [ErrCorrupt] it may return the result too.
func (w *Workspace) GC(ctx context.Context, options GCOptions) (_ *GCResult, err error) {
	defer explain(&err)
	grace := *cmp.Or(options.Grace, new(DefaultGrace))
	if grace < 0 {
		return nil, failf(ErrInvalid, "the grace period must not be negative")
	}
	result := &GCResult{Workspace: w.Name(), DryRun: options.DryRun, Unread: []string{}}
	report, err := w.collect(ctx, collect.Options{Now: options.Now, Grace: grace, DryRun: options.DryRun})
	if errors.Is(err, wslog.ErrDeleted) && !options.DryRun { // a stale writer may have left packs
		result.Removed, err = w.erase(ctx)
		return result, err
	}
	if err != nil {
		return nil, err
	}
	result.Collected, result.ThinnedCheckpoints, result.DroppedAutosaves, result.BytesRepacked = report.Collected, report.Checkpoints, report.Autosaves, report.Repacked
	result.Removed, result.Waiting, result.Due = Objects(report.Removed), Objects(report.Waiting), report.Due
	if result.Unread = append(result.Unread, report.Unread...); len(result.Unread) > 0 {
		return result, failf(ErrCorrupt, "all else was collected, but %s cannot be read; `cairn verify --heal` may mend it", result.Unread[0])
	}
	return result, nil
}

// collect runs a collection. It takes no lock, and knows nothing of the directory.
func (w *Workspace) collect(ctx context.Context, options collect.Options) (*collect.Report, error) {
	if w.Name() == "" {
		return nil, w.errUnnamed(ctx)
	}
	if options.Now.IsZero() {
		options.Now = time.Now()
	}
	w, err := w.forRemoval(ctx)
	if err != nil {
		return nil, err
	}
	options.Progress, options.Unfinished = w.options.meter(), w.sweepers()
	defer options.Progress.Stop()
	if !options.DryRun && w.stored == nil {
		if err := (&workdir.Dir{Config: w.config(w.Name())}).Probe(ctx, w.remote, w.binding(w.Name())); err != nil {
			return nil, err
		}
	}
	report, err := collect.Run(ctx, w.newLog(), options)
	if errors.Is(err, wslog.ErrNew) {
		return nil, w.errNoSuchWorkspace()
	}
	return report, err
}

// newLog returns the workspace's log, with nothing cached.
func (w *Workspace) newLog() *wslog.Log {
	return wslog.New(&pack.Reader{Store: w.remote, Archives: w.archives.Store, Workspace: w.Name()})
}

func (w *Workspace) sweepers() (sweepers []store.Sweeper) {
	for _, remote := range []workdir.Remote{w.remote, w.archives} {
		if remote.Sweeper != nil {
			sweepers = append(sweepers, remote.Sweeper)
		}
	}
	return sweepers
}

// detached returns a workspace of the same store, with no directory.
func (w *Workspace) detached(name string) *Workspace {
	if w.stored != nil && name == w.Name() {
		return w
	}
	other := w.clone()
	other.name, other.pod, other.pinned = name, nil, nil
	other.stored = (&workdir.Fleet{Remote: w.remote, Archives: w.archives}).Workspace(name)
	return other
}

// Neighbours returns all workspaces of this one's store, by name, as [Store.Workspace] does.
func (w *Workspace) Neighbours(ctx context.Context) (all []*Workspace, err error) {
	infos, err := w.Workspaces(ctx)
	for _, info := range infos {
		all = append(all, w.detached(info.Name))
	}
	return all, err
}
