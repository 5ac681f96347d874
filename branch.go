package cairn

import (
	"context"

	"github.com/cairn-workspaces/cairn/internal/workdir"
	"github.com/cairn-workspaces/cairn/internal/wslog"
)

// Branch is main, or a rescued branch.
type Branch struct {
	Name string `json:"name"`
	// Checkpoint is its newest.
	Checkpoint Checkpoint `json:"checkpoint"`
	// Current is set if the directory stands on it.
	Current bool `json:"current"`
}

// Branches returns main, and then the rescued branches.
func (w *Workspace) Branches(ctx context.Context) (branches []Branch, err error) {
	defer explain(&err)
	branches = []Branch{}
	err = w.readRows(ctx, func(dir *workdir.Dir) error {
		h := loadHistory(ctx, dir)
		if h.err != nil || h.state.Last == 0 {
			return h.err
		}
		labels := labelsOf(h.state)
		for _, name := range append([]string{wslog.Main}, h.state.Rescued()...) {
			row, err := h.row(ctx, name)
			if err != nil {
				return err
			}
			branches = append(branches, Branch{Name: name, Checkpoint: labels.checkpoint(row), Current: dir.State.Lineage.Branch == name})
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	return branches, nil
}

// DropBranch ends a rescued branch without merging it, and returns it. Its
// checkpoints stay in the log, under their numbers.
func (w *Workspace) DropBranch(ctx context.Context, name string) (branch *Branch, err error) {
	defer explain(&err)
	err = w.change(ctx, func(dir *workdir.Dir) error {
		if err := dir.CatchUpLog(ctx); err != nil {
			return err
		}
		last, outage, err := dir.Drop(ctx, name)
		if err != nil {
			return err
		}
		branch = &Branch{Name: name, Checkpoint: labelsOf(dir.State.Log).checkpoint(last), Current: dir.State.Lineage.Branch == name}
		return errNotDurable(outage)
	})
	return branch, err
}
