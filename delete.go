package cairn

import (
	"context"

	"github.com/cairn-workspaces/cairn/internal/collect"
	"github.com/cairn-workspaces/cairn/internal/wire"
)

// DeleteOptions say what to delete.
type DeleteOptions struct {
	// Unsaved takes the name of a workspace that has stored nothing, which is otherwise taken for a slip.
	Unsaved bool
}

// DeleteResult is what was erased.
type DeleteResult struct {
	Workspace string  `json:"workspace"`
	Removed   Objects `json:"removed"`
}

// Delete erases the workspace from its store, archives included, even if it is damaged.
// Its name stays taken, so that no stale pod can bring it back. The directory keeps its
// files, and belongs to no workspace any more. Through a server it takes admin scope.
func (w *Workspace) Delete(ctx context.Context, options DeleteOptions) (_ *DeleteResult, err error) {
	defer explain(&err)
	if w.Name() == "" {
		return nil, w.errUnnamed(ctx)
	}
	log := w.newLog()
	entries, err := log.List(ctx, 0, 1)
	if err == nil && len(entries) == 0 && !options.Unsaved { // a first upload may have been cut short
		var packs map[wire.ID]int64
		if packs, err = log.Packs(ctx); err == nil && len(packs) == 0 {
			err = w.errNoSuchWorkspace()
		}
	}
	if err != nil {
		return nil, err
	}
	removed, err := w.erase(ctx)
	if err == nil && w.stored == nil {
		err = w.home().Leave(ctx, w.binding(w.Name()))
	}
	if err != nil {
		return nil, err
	}
	return &DeleteResult{Workspace: w.Name(), Removed: removed}, nil
}

func (w *Workspace) erase(ctx context.Context) (Objects, error) {
	w, err := w.forRemoval(ctx)
	if err != nil {
		return Objects{}, err
	}
	removed, err := collect.Erase(ctx, w.newLog(), w.sweepers())
	return Objects(removed), err
}
