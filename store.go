package cairn

import (
	"context"
	"errors"
	"net/url"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/cairn-workspaces/cairn/internal/pack"
	"github.com/cairn-workspaces/cairn/internal/store"
	"github.com/cairn-workspaces/cairn/internal/store/dirstore"
	"github.com/cairn-workspaces/cairn/internal/store/s3store"
	"github.com/cairn-workspaces/cairn/internal/workdir"
	"github.com/cairn-workspaces/cairn/internal/wslog"
)

const s3Scheme = "s3://"

// canonicalStore gives each store one spelling, since local state is kept by it.
func canonicalStore(address string) (string, error) {
	scheme, rest, isURL := strings.Cut(address, ":/")
	switch scheme = strings.ToLower(scheme); {
	case !isURL && !strings.HasPrefix(scheme, "s3:"), isURL && strings.Contains(scheme, "/"):
		return localPath("store", address)
	case scheme == "s3" && strings.HasPrefix(rest, "/") && strings.TrimSpace(rest) == rest:
		return s3Scheme + strings.TrimRight(rest[1:], "/"), nil
	case scheme == "file":
		if parsed, err := url.Parse(address); err == nil && parsed.Host == "" && parsed.Path != "" {
			return localPath("store", parsed.Path)
		}
	}
	return "", failf(ErrInvalid, "store %q is not a directory or s3://bucket/prefix, which are what this version of Cairn supports", address)
}

func defaultStore() (string, error) {
	dir, err := xdgDir("XDG_DATA_HOME", ".local/share", "CAIRN_STORE")
	if err != nil {
		return "", err
	}
	return realPath(filepath.Join(dir, "store"))
}

// openStore opens a canonical address. It makes no request.
func openStore(ctx context.Context, address string, traffic *store.Traffic) (workdir.Remote, error) {
	if strings.HasPrefix(address, s3Scheme) {
		bucket, err := s3store.New(ctx, address)
		if err != nil {
			return workdir.Remote{}, failf(ErrInvalid, "%w", err)
		}
		retrying := func(policy store.Policy) store.Store {
			return store.WithRetry(store.WithTraffic(bucket, traffic), policy)
		}
		return workdir.Remote{Endpoint: bucket.Endpoint(), Retrying: retrying}.With(store.DefaultPolicy), nil
	}
	dir := dirstore.New(address)
	remote := workdir.Remote{Store: store.WithTraffic(dir, traffic), Path: address, Make: dir.Init}
	// Any other directory that is missing may be a volume that failed to mount.
	if own, err := defaultStore(); err == nil && own == address {
		return remote, dir.Init()
	}
	return remote, nil
}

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
	infos := make([]WorkspaceInfo, len(names))
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(32)
	for i, name := range names {
		group.Go(func() error {
			log := wslog.New(&pack.Reader{Store: w.remote, Workspace: name})
			newest, err := log.List(ctx, 0, 1)
			if err != nil || len(newest) == 0 { // a first upload that never finished is no workspace
				return err
			}
			infos[i].Name = name
			entry, _, err := log.Read(ctx, newest[0].Number)
			if explain(&err); errors.Is(err, ErrCorrupt) || errors.Is(err, ErrNewerFormat) {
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
	return failf(ErrNoWorkspace, "%s belongs to no workspace; name one with --workspace. %s has: %s", w.root, w.store, strings.Join(names, ", "))
}
