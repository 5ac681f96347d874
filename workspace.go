package cairn

import (
	"context"
	"sync"

	"github.com/cairn-workspaces/cairn/internal/local"
	"github.com/cairn-workspaces/cairn/internal/store"
	"github.com/cairn-workspaces/cairn/internal/store/httpstore"
	"github.com/cairn-workspaces/cairn/internal/workdir"
	"github.com/cairn-workspaces/cairn/internal/wslog"
)

// Workspace is a directory, and its history in a store. It holds nothing open, and
// is safe for concurrent use: calls that write queue, also across processes.
type Workspace struct {
	options Options
	root    string
	store   string
	remote  workdir.Remote
	// fallback is the address of archives, unless that is the store.
	fallback string
	archives workdir.Remote
	traffic  *store.Traffic
	// encryption is what remote and archives go through. It is nil until they are opened.
	encryption *encryption
	// server is nil if there is none, and reserves unless that takes the archives.
	server   *httpstore.Client
	reserves *httpstore.Store
	pod      *Pod // through which it writes, if it is a pod's
	// stored is set if it has no directory, and pinned if its reads are as of one state.
	stored *workdir.Stored
	pinned *wslog.State
	// rowsOnly is set for one call of readRows. A clone does not get it.
	rowsOnly bool

	mu   sync.Mutex
	name string // empty until the first checkpoint, if none was given
}

// Open returns the workspace of the nearest directory, from dir upwards, that
// has one. If there is none, or the options name another, dir itself is the root.
// It makes no request, and dir need not exist until it is saved.
func Open(ctx context.Context, dir string, options Options) (_ *Workspace, err error) {
	defer explain(&err)
	w, err := locate(dir, options)
	if err != nil {
		return nil, err
	}
	if err := w.openStores(ctx); err != nil {
		return nil, err
	}
	return w, nil
}

func (w *Workspace) clone() *Workspace {
	return &Workspace{
		options: w.options, root: w.root, store: w.store, remote: w.remote, fallback: w.fallback, archives: w.archives, traffic: w.traffic, pod: w.pod, name: w.Name(),
		stored: w.stored, pinned: w.pinned, server: w.server, reserves: w.reserves, encryption: w.encryption,
	}
}

// Root returns the directory's absolute path.
func (w *Workspace) Root() string { return w.root }

// Store returns the store's address.
func (w *Workspace) Store() string { return w.store }

// Name returns the workspace's name. It is empty if none was given and the
// directory has not been saved yet.
func (w *Workspace) Name() string {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.name
}

func (w *Workspace) home() local.Home { return local.Home(w.options.Home) }

func (w *Workspace) binding(name string) local.Binding {
	return local.Binding{
		Root: Path(w.root), Store: Path(w.store), Workspace: name, Fallback: Path(w.fallback),
		KeyFile: Path(w.options.KeyFile), AllowPlain: w.options.AllowPlain,
	}
}

func (w *Workspace) config(name string) workdir.Config {
	return workdir.Config{Binding: w.binding(name), Home: w.home(), Remote: w.remote, Archives: w.archives, Mode: wslog.Mode(w.options.Mode), CacheSize: w.options.CacheSize}
}
