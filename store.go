package cairn

import (
	"cmp"
	"context"
	"path/filepath"

	"github.com/cairn-workspaces/cairn/internal/store"
	"github.com/cairn-workspaces/cairn/internal/store/dirstore"
	"github.com/cairn-workspaces/cairn/internal/store/httpstore"
	"github.com/cairn-workspaces/cairn/internal/workdir"
)

// DataDir returns the directory that holds the default store, and a server's own files.
func DataDir() (string, error) { return xdgDir("XDG_DATA_HOME", ".local/share", "CAIRN_STORE") }

func defaultStore() (string, error) {
	dir, err := DataDir()
	if err != nil {
		return "", err
	}
	return realPath(filepath.Join(dir, "store"))
}

// client returns the one client of a server, so that its renewed token serves all.
func (w *Workspace) client(address string) *httpstore.Client {
	if w.server != nil && w.options.Server == address {
		return w.server
	}
	client := httpstore.NewClient(address, w.options.Token)
	client.KeepRenewals(filepath.Join(w.options.Home, "tokens"))
	return client
}

func (w *Workspace) openStores(ctx context.Context) (err error) {
	if w.traffic = new(store.Traffic); w.options.Server == "" && isServer(w.store) {
		w.options.Server = w.store
	}
	if w.options.Server != "" {
		w.server = w.client(w.options.Server)
	}
	if w.remote, err = w.openStore(ctx, w.store); err == nil && w.fallback != "" {
		w.archives, err = w.openStore(ctx, w.fallback)
	}
	if err != nil {
		return err
	}
	return w.encrypt()
}

// openStore opens a canonical address, with no encryption. It makes no request.
func (w *Workspace) openStore(ctx context.Context, address string) (workdir.Remote, error) {
	distant := func(s store.Store, remote workdir.Remote) workdir.Remote {
		remote.Retrying = func(policy store.Policy) store.Store { return store.WithRetry(store.WithTraffic(s, w.traffic), policy) }
		return remote.With(store.DefaultPolicy)
	}
	if isServer(address) {
		server := httpstore.New(w.client(address), filepath.Join(w.options.Home, "uploads"))
		if address == cmp.Or(w.fallback, w.store) {
			w.reserves = server
		}
		return distant(server, workdir.Remote{}), nil
	}
	if isBucket(address) {
		bucket, err := openBucket(ctx, address)
		if err != nil {
			return workdir.Remote{}, failf(ErrInvalid, "%w", err)
		}
		return distant(bucket.Store, bucket), nil
	}
	dir := dirstore.New(address)
	remote := workdir.Remote{Store: store.WithTraffic(dir, w.traffic), Path: address, Make: dir.Init}
	// Any other directory that is missing may be a volume that failed to mount.
	if own, err := defaultStore(); err == nil && own == address {
		return remote, dir.Init()
	}
	return remote, nil
}
