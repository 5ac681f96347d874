package workdir

import (
	"context"
	"errors"
	"sync/atomic"

	"github.com/cairn-workspaces/cairn/internal/compare"
	"github.com/cairn-workspaces/cairn/internal/listing"
	"github.com/cairn-workspaces/cairn/internal/pack"
	"github.com/cairn-workspaces/cairn/internal/store"
	"github.com/cairn-workspaces/cairn/internal/wire"
	"github.com/cairn-workspaces/cairn/internal/wslog"
)

// An import is a writer with no disk, whose lineage is its own last save. So its checkpoints go
// on main only while nobody else has saved or claimed, and otherwise on a rescued branch.

// ErrImporting means that main is part way through an import.
var ErrImporting = errors.New("the import of this workspace has not finished")

// Alone returns a workspace that keeps nothing in memory, for a writer that seldom reads what it wrote.
func Alone(remote, archives Remote, name string) *Stored {
	uncached := store.WithCache(remote.Store, 0, func(string) bool { return false })
	return &Stored{fleet: &Fleet{Remote: remote, Archives: archives, cached: uncached}, name: name}
}

// StandOn makes a checkpoint's save the lineage of a directory with no disk.
func (d *Dir) StandOn(ctx context.Context, entry uint64) (err error) {
	d.State.Lineage, d.State.Saved, err = d.Log.Tree(ctx, entry, d.Held())
	d.State.Marked = d.State.Saved
	return err
}

// OnHead reports whether the lineage is the head of a branch, so that all of its content is kept.
func (d *Dir) OnHead() bool {
	lineage := d.State.Lineage
	return lineage.Entry != 0 && d.State.Log.Branches[lineage.Branch] == lineage.Entry
}

// Extend appends a proposal after State.Log, once. A checkpoint becomes the lineage.
func (d *Dir) Extend(ctx context.Context, p *wslog.Proposal) (*wslog.Entry, error) {
	state := d.State
	if p.ID = wire.NewID(); p.Intent != wslog.AsRefs {
		p.Settings.Withdrawn = p.Settings.Withdrawn || withdraws(state.Saved, p.Tree, nil)
	}
	entry, err := d.Log.Append(ctx, state.Log, state.Lineage, state.Saved, p)
	if err == nil {
		state.Log, err = state.Log.After(entry)
	}
	if err != nil {
		return nil, err
	}
	if entry.Save != nil {
		state.Lineage, state.Saved, state.Marked = state.Lineage.After(entry), p.Tree, p.Tree
	}
	d.stored.learn(state.Log)
	return entry, nil
}

// Uploads stores the packs of a writer with no disk, and holds them to the quota.
type Uploads struct {
	*Dir
	added atomic.Int64
}

// Upload is a pack.Upload.
func (u *Uploads) Upload(ctx context.Context, p pack.Pack) error {
	if err := u.CheckQuota(u.added.Add(int64(len(p.Data)))); err != nil {
		return err
	}
	return u.Log.Upload(ctx, p)
}

// Take returns the bytes that no proposal has counted yet.
func (u *Uploads) Take() int64 { return u.added.Swap(0) }

// Count gives a checkpoint that is to follow the lineage its size, and what it changes. Files are read with load.
func (d *Dir) Count(ctx context.Context, p *wslog.Proposal, load func(*listing.Node) ([]byte, error)) {
	old := d.State.Marked
	files := compare.Files(ctx, compare.Options{
		Old: old, New: p.Tree, Reader: d.Log.Reader, AsView: true, ReadNew: func(_ string, file *listing.Node) ([]byte, error) { return load(file) },
	})
	for _, file := range files {
		if side := file.Old; side != nil && side.Load != nil && old.Find(side.Path).IsFile() {
			side.Load = func() ([]byte, error) { return load(old.Find(side.Path)) }
		}
	}
	count(&p.Checkpoint, files)
	p.Checkpoint.Size = d.State.Lineage.Checkpoint.Size.After(old, p.Tree)
}

// HostPlatform returns this machine's platform, with no root.
func HostPlatform() wslog.Platform { return new(Dir).platform() }

// afterImport returns the state to restore from, given the latest. It lets the caller's import
// fill a workspace that is new, or finish one, and never returns one that is part way.
func (r *restore) afterImport(ctx context.Context, latest wslog.State) (_ wslog.State, err error) {
	if run := r.options.Import; run != nil && (latest.Last == 0 || latest.Importing()) {
		if err = run(ctx); err == nil {
			latest, err = r.Latest(ctx)
		}
	}
	if err == nil && latest.Importing() {
		err = ErrImporting
	}
	if err != nil {
		return wslog.State{}, err
	}
	return latest, nil
}
