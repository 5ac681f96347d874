package cairn

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/cairn-workspaces/cairn/internal/pack"
	"github.com/cairn-workspaces/cairn/internal/wslog"
)

// WorkspaceInfo is one workspace of a store.
type WorkspaceInfo struct {
	Name        string    `json:"name"`
	Checkpoints uint64    `json:"checkpoints"`
	UpdatedAt   time.Time `json:"updated_at"`
	// Problem is why its newest entry cannot be read, if it cannot.
	Problem string `json:"problem,omitempty"`
}

// Workspaces lists all workspaces in this one's store, by name.
func (w *Workspace) Workspaces(ctx context.Context) (_ []WorkspaceInfo, err error) {
	defer explain(&err)
	names, err := w.names(ctx)
	if err != nil {
		return nil, err
	}
	remote := w.remote
	if w.encryption.Identities != nil {
		remote, _ = w.encryption.allowingPlain().remotes()
	}
	infos := make([]WorkspaceInfo, len(names))
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(32)
	for i, name := range names {
		group.Go(func() error {
			log := wslog.New(&pack.Reader{Store: remote, Workspace: name})
			newest, err := log.List(ctx, 0, 1)
			if err == nil && len(newest) == 0 { // a first upload that never finished is no workspace
				return nil
			}
			infos[i].Name = name
			var entry *wslog.Entry
			if err == nil {
				entry, _, err = log.Read(ctx, newest[0].Number)
			}
			if explain(&err); errors.Is(err, ErrDeleted) {
				infos[i], err = WorkspaceInfo{}, nil
			} else if errors.Is(err, ErrCorrupt) || errors.Is(err, ErrNewerFormat) || errors.Is(err, ErrKey) {
				infos[i].Problem, err = err.Error(), nil
			} else if err == nil {
				infos[i].Checkpoints, infos[i].UpdatedAt = entry.Checkpoints, entry.Time
			}
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return nil, err
	}
	return slices.DeleteFunc(infos, func(info WorkspaceInfo) bool { return info.Name == "" }), nil
}

func (w *Workspace) names(ctx context.Context) ([]string, error) {
	names, err := w.remote.Roots(ctx)
	return append([]string{}, slices.DeleteFunc(names, func(name string) bool { return !isLabel(name) })...), err
}

func (w *Workspace) errNoSuchWorkspace() error {
	return failf(ErrNotFound, "%s has no workspace %s; `cairn workspaces` lists those that it has", w.store, w.Name())
}

// errUnnamed says that a workspace must be named, and which ones there are.
func (w *Workspace) errUnnamed(ctx context.Context) error {
	const most = 50
	names, err := w.names(ctx)
	switch {
	case err != nil:
		return failf(ErrNoWorkspace, "%s belongs to no workspace; name one with --workspace (they cannot be listed: %w)", w.root, err)
	case len(names) == 0:
		return failf(ErrNoWorkspace, "%s belongs to no workspace, and %s has none; `cairn checkpoint` starts one, and --store names another store", w.root, w.store)
	case len(names) > most:
		names = append(names[:most], "and more (see `cairn workspaces`)")
	}
	return failf(ErrNoWorkspace, "%s belongs to no workspace; start one with `cairn checkpoint`, or name one with --workspace. %s has: %s", w.root, w.store, strings.Join(names, ", "))
}
