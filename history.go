package cairn

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/cairn-workspaces/cairn/internal/listing"
	"github.com/cairn-workspaces/cairn/internal/workdir"
	"github.com/cairn-workspaces/cairn/internal/wslog"
)

// history is the log as of one moment, for an operation that reads it.
type history struct {
	*workdir.Dir
	state wslog.State
	err   error // from loading state, which older refs may do without
}

func loadHistory(ctx context.Context, dir *workdir.Dir) *history {
	h := &history{Dir: dir}
	h.state, h.err = dir.Latest(ctx)
	return h
}

func (h *history) resolve(ctx context.Context, ref string) (entry uint64, err error) {
	return h.Resolve(ctx, h.state, h.err, cmp.Or(ref, wslog.Head))
}

func (h *history) row(ctx context.Context, ref string) (wslog.Checkpoint, error) {
	entry, err := h.resolve(ctx, ref)
	if err != nil {
		return wslog.Checkpoint{}, err
	}
	return h.Log.RowIn(ctx, h.state, entry)
}

// tree returns the listing of a ref. It starts from near, or from the directory's
// own listing, if the ref derives from that.
func (h *history) tree(ctx context.Context, ref string, near wslog.Held) (wslog.Held, error) {
	entry, err := h.resolve(ctx, ref)
	if err != nil {
		return wslog.Held{}, err
	}
	return h.treeAt(ctx, entry, near)
}

// version returns the save that a ref names, and its listing.
func (h *history) version(ctx context.Context, ref string) (wslog.Version, *listing.Node, error) {
	entry, err := h.resolve(ctx, ref)
	switch {
	case err != nil:
		return wslog.Version{}, nil, err
	case entry == h.State.Lineage.Entry && h.State.Lineage.Branch != "" && h.Current():
		return h.State.Lineage, h.State.Saved, nil
	}
	return h.Tree(ctx, entry, h.Held())
}

// versionWith is version for a caller that needs some private classes too.
func (h *history) versionWith(ctx context.Context, ref string, private bool) (wslog.Version, *listing.Node, error) {
	version, tree, err := h.version(ctx, ref)
	if err == nil && private && version.Thinned {
		err = fmt.Errorf("checkpoint %d has no deps or state any more: %w", version.Checkpoint.Number, workdir.ErrThinned)
	}
	return version, tree, err
}

func (h *history) treeAt(ctx context.Context, entry uint64, near wslog.Held) (wslog.Held, error) {
	own := h.Held()
	switch {
	case entry == 0:
		return wslog.Held{Tree: listing.Empty()}, nil
	case entry == own.Entry:
		return own, nil
	case near.Entry == 0:
		near = own
	}
	_, tree, err := h.Tree(ctx, entry, near)
	return wslog.Held{Entry: entry, Tree: tree}, err
}

// LogOptions narrow a log. All may be left empty.
type LogOptions struct {
	// Ref keeps only that checkpoint and those it descends from. Without it, the
	// checkpoints of all branches are listed.
	Ref string
	// Limit keeps only the newest ones.
	Limit int
	// Before, if there is no Ref, keeps only those with lower numbers.
	Before uint64
}

// Log returns the workspace's durable checkpoints, newest first.
//
// Here and elsewhere a ref is a checkpoint's number or name, a commit id or the
// first four or more digits of one, a tag, a branch, or HEAD for what the directory was
// last equal to. ~N or ^ after it goes back that many checkpoints.
func (w *Workspace) Log(ctx context.Context, options LogOptions) (checkpoints []Checkpoint, err error) {
	defer explain(&err)
	if options.Limit < 0 {
		return nil, failf(ErrInvalid, "the limit must not be negative")
	}
	err = w.readRows(ctx, func(dir *workdir.Dir) error {
		h := loadHistory(ctx, dir)
		if h.err == nil && h.state.Last == 0 && w.stored == nil {
			if bound, _, _ := dir.Home.Binding(w.root); bound != dir.Binding {
				return w.errNoSuchWorkspace() // most likely a misspelt name
			}
		}
		rows, err := h.log(ctx, options.Ref, uint64(options.Limit), options.Before)
		checkpoints = make([]Checkpoint, len(rows))
		labels := labelsOf(h.state)
		for i, row := range rows {
			checkpoints[i] = labels.checkpoint(row)
		}
		return err
	})
	return checkpoints, err
}

func (h *history) log(ctx context.Context, ref string, limit, before uint64) ([]wslog.Checkpoint, error) {
	if ref == wslog.Main && h.err == nil && h.state.Last == 0 {
		return nil, nil
	}
	if ref != "" || h.err != nil {
		row, err := h.row(ctx, ref)
		if err != nil {
			return nil, err
		}
		return h.Log.Ancestry(ctx, h.state, row, limit)
	}
	first, last := uint64(1), h.state.Checkpoints
	if before != 0 {
		last = min(last, before-1)
	}
	if limit != 0 && limit < last {
		first = last - limit + 1
	}
	rows, err := h.Log.History(ctx, h.state, first, last)
	slices.Reverse(rows)
	return rows, err
}

// Show returns a checkpoint, and what it changed in its parent's source. An empty
// ref is HEAD. Paths limit the diff to those files and directories.
func (w *Workspace) Show(ctx context.Context, ref string, paths ...string) (checkpoint *Checkpoint, diff *Diff, err error) {
	defer explain(&err)
	if paths, err = cleanPaths(paths); err != nil {
		return nil, nil, err
	}
	err = w.read(ctx, func(dir *workdir.Dir) error {
		h := loadHistory(ctx, dir)
		row, err := h.row(ctx, ref)
		if err != nil {
			return err
		}
		var parent wslog.Checkpoint
		if row.Parent != 0 {
			if parent, err = h.Log.Checkpoint(ctx, h.state, row.Parent); err != nil {
				return err
			}
		}
		before, err := h.treeAt(ctx, parent.Entry, wslog.Held{})
		if err != nil {
			return err
		}
		after, err := h.treeAt(ctx, row.Entry, before)
		checkpoint, diff = new(labelsOf(h.state).checkpoint(row)), w.newDiff(dir, before.Tree, after.Tree, paths)
		return err
	})
	if err != nil {
		return nil, nil, err
	}
	return checkpoint, diff, nil
}
