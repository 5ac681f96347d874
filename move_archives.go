package cairn

import (
	"context"
	"errors"

	"github.com/cairn-workspaces/cairn/internal/store"
	"github.com/cairn-workspaces/cairn/internal/workdir"
)

// Both copies of a moved workspace name the same archives in a separate fallback store. A mark
// in the old store keeps that copy from removing them, and the new one's that it takes for orphans.
func (w *Workspace) movedMark() string { return w.Name() + "/moved" }

func (w *Workspace) sharesArchives() bool { return w.fallback != "" && !isServer(w.store) }

// handOverArchives makes the copy in another store the one that the archives belong to.
func (w *Workspace) handOverArchives(ctx context.Context, address string, there workdir.Remote) error {
	if !w.sharesArchives() {
		return nil
	}
	err := w.encryption.raw.Create(ctx, w.movedMark(), nil)
	if errors.Is(err, store.ErrExists) {
		err = nil
	}
	if err != nil || isServer(address) {
		return err
	}
	return there.Delete(ctx, w.movedMark()) // it may be moving back
}

// forRemoval returns the workspace for work that removes objects: without its fallback
// store, if the archives there have gone with a move.
func (w *Workspace) forRemoval(ctx context.Context) (*Workspace, error) {
	if !w.sharesArchives() {
		return w, nil
	}
	if _, err := store.ReadAll(ctx, w.encryption.raw, w.movedMark(), 1); errors.Is(err, store.ErrNotFound) {
		return w, nil
	} else if err != nil {
		return nil, err
	}
	old := w.clone()
	old.fallback, old.archives = "", workdir.Remote{}
	return old, nil
}
