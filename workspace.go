package cairn

import (
	"cmp"
	"context"
	"os"
	"path/filepath"
	"strings"
	"sync"

	"github.com/cairn-workspaces/cairn/internal/gitrepo"
	"github.com/cairn-workspaces/cairn/internal/gitview"
	"github.com/cairn-workspaces/cairn/internal/listing"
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

// locate is Open without the stores.
func locate(dir string, options Options) (_ *Workspace, err error) {
	if err := options.complete(); err != nil {
		return nil, err
	}
	w := &Workspace{options: options}
	if w.root, err = realPath(dir); err != nil {
		return nil, failf(ErrInvalid, "directory %s: %w", dir, err)
	}
	remembered, err := w.findRoot()
	if err != nil {
		return nil, err
	}
	w.name = cmp.Or(options.Workspace, remembered.Workspace)
	if w.store = cmp.Or(options.Store, string(remembered.Store)); w.store == "" {
		w.store, err = defaultStore()
	}
	if w.fallback = options.FallbackStore; w.fallback == "" && w.store == string(remembered.Store) {
		w.fallback = string(remembered.Fallback)
	}
	if w.fallback == w.store {
		w.fallback = ""
	}
	w.recallKey(remembered)
	return w, err
}

// Location is where a directory's workspace is, and where its pod would be.
type Location struct {
	Root, Store, Home string
	// Workspace is empty if the directory has none yet.
	Workspace string
	// Socket is the path at which `cairn run` listens for the directory, if it is live.
	Socket string
	// KeyFile and AllowPlain are as in [Options], or as the directory remembers them.
	KeyFile    string
	AllowPlain bool
}

// Locate finds a workspace as [Open] does, and needs nothing of a store's settings.
func Locate(dir string, options Options) (_ Location, err error) {
	defer explain(&err)
	w, err := locate(dir, options)
	if err != nil {
		return Location{}, err
	}
	return w.Location(), nil
}

// Location returns where the workspace is.
func (w *Workspace) Location() Location {
	return Location{
		Root: w.root, Store: w.store, Home: w.options.Home, Workspace: w.Name(), Socket: w.home().Socket(w.root),
		KeyFile: w.options.KeyFile, AllowPlain: w.options.AllowPlain,
	}
}

func (w *Workspace) clone() *Workspace {
	return &Workspace{
		options: w.options, root: w.root, store: w.store, remote: w.remote, fallback: w.fallback, archives: w.archives, traffic: w.traffic, pod: w.pod, name: w.Name(),
		stored: w.stored, pinned: w.pinned, server: w.server, reserves: w.reserves, encryption: w.encryption,
	}
}

// As returns the workspace with another author for new checkpoints. Empty keeps this one's.
func (w *Workspace) As(author string) *Workspace {
	other := w.clone()
	other.options.Author = cmp.Or(author, w.options.Author)
	return other
}

// findRoot moves the root up to the nearest directory that remembers a workspace.
func (w *Workspace) findRoot() (local.Binding, error) {
	_, missing := os.Stat(w.root) // a directory that is yet to be restored is its own root
	for dir := w.root; ; dir = filepath.Dir(dir) {
		binding, known, err := w.home().Binding(dir)
		if err != nil {
			return binding, err
		}
		if known && (dir == w.root || cmp.Or(w.options.Workspace, binding.Workspace) == binding.Workspace) {
			w.root = dir
			return binding, nil
		}
		if known { // another workspace, but most likely in the same store
			return local.Binding{Store: binding.Store, KeyFile: binding.KeyFile}, nil
		}
		if missing != nil || dir == filepath.Dir(dir) {
			return local.Binding{}, nil
		}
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

// needRoot is checkRoot for a call that cannot do without a directory.
func (w *Workspace) needRoot() error {
	if w.stored != nil {
		return failf(ErrInvalid, "this call needs a directory, and workspace %s was opened without one", w.Name())
	}
	return w.checkRoot()
}

// checkRoot refuses a directory that cannot be a workspace.
func (w *Workspace) checkRoot() error {
	if w.stored != nil {
		return nil
	}
	home, _ := os.UserHomeDir()
	if home != "" {
		home, _ = realPath(home)
	}
	if w.root == "/" || w.root == home {
		return failf(ErrInvalid, "%s is too broad to be a workspace; run Cairn in a project's directory", w.root)
	}
	for _, own := range []string{w.options.Home, w.remote.Path, w.archives.Path} {
		if own != "" && listing.Within(w.root, own) {
			return failf(ErrInvalid, "the workspace %s lies in Cairn's own directory %s; keep the store and CAIRN_HOME apart from it", w.root, own)
		}
	}
	if info, err := os.Stat(w.root); err == nil && !info.IsDir() {
		return failf(ErrInvalid, "%s is not a directory", w.root)
	}
	return w.checkKeyOutside()
}

// read runs an operation that writes nothing.
func (w *Workspace) read(ctx context.Context, do func(*workdir.Dir) error) error {
	if w.Name() == "" {
		return w.errUnnamed(ctx)
	}
	return w.look(ctx, do)
}

// readRows is read for an operation that needs no listing. Loading those is most of a read.
func (w *Workspace) readRows(ctx context.Context, do func(*workdir.Dir) error) error {
	reader := w.clone()
	reader.rowsOnly = true
	return reader.read(ctx, do)
}

// look runs an operation without the lock. It first finishes a move that was
// interrupted, or waits for one that is running, so that nobody sees half of one.
func (w *Workspace) look(ctx context.Context, do func(*workdir.Dir) error) error {
	moving := false
	err := w.run(w.Name(), false, func(dir *workdir.Dir) error {
		if moving = dir.State.Moving; moving {
			return nil
		}
		return do(dir)
	})
	if !moving {
		return err
	}
	// If it cannot be finished now, history can still be read; a write says why.
	_ = w.clone().write(ctx, false, func(dir *workdir.Dir) error { return dir.Finish(ctx) })
	return w.run(w.Name(), false, do)
}

// change is write for an operation that needs a workspace to exist.
func (w *Workspace) change(ctx context.Context, do func(*workdir.Dir) error) error {
	if w.Name() == "" {
		return w.errUnnamed(ctx)
	}
	return w.write(ctx, false, do)
}

// write runs an operation under the directory's lock. If the workspace has no name
// yet, it takes the one that a writer before it chose, or makes one.
func (w *Workspace) write(ctx context.Context, forget bool, do func(*workdir.Dir) error) error {
	switch {
	case w.stored != nil:
		return do(w.stored.Dir(nil))
	case w.pod != nil && forget:
		return failf(ErrConflict, "a running pod cannot forget its state; stop it first")
	case w.pod != nil:
		return w.pod.write(ctx, do)
	}
	unlock, err := w.home().Lock(ctx, w.root)
	if err != nil {
		return err
	}
	defer unlock()
	if w.Name() == "" {
		binding, known, err := w.home().Binding(w.root)
		if !known {
			// Remembered at once, so that a run that is killed is taken up by the next.
			binding = w.binding(newLabel(w.root))
			err = cmp.Or(err, w.home().Bind(binding))
		}
		if err != nil {
			return err
		}
		w.mu.Lock()
		w.name = binding.Workspace
		w.mu.Unlock()
	}
	if forget {
		w.encryption.Forget(w.Name())
	}
	return w.run(w.Name(), forget, func(dir *workdir.Dir) error {
		if err := w.encryption.admit(ctx, dir); err != nil {
			return err
		}
		return do(dir)
	})
}

func (w *Workspace) run(name string, forget bool, do func(*workdir.Dir) error) error {
	if w.stored != nil {
		return do(w.stored.Dir(w.pinned))
	}
	config := w.config(name)
	config.Progress, config.RowsOnly = w.options.meter(), w.rowsOnly
	defer config.Progress.Stop()
	dir, err := workdir.Open(config, forget)
	if os.IsNotExist(err) {
		return w.errNoRoot()
	}
	if err != nil {
		return err
	}
	defer dir.Close()
	if w.encryption != nil {
		w.encryption.recallKeys(dir)
	}
	return do(dir)
}

func (w *Workspace) errNoRoot() error {
	return failf(ErrNotFound, "there is no directory %s; check the path, or create it with `cairn restore`", w.root)
}

// author returns who new checkpoints are by.
func (w *Workspace) author() (gitview.Author, error) {
	if w.options.Author != "" {
		author, err := gitview.ParseAuthor(w.options.Author)
		if err != nil {
			return author, failf(ErrInvalid, "%w", err)
		}
		return author, nil
	}
	var config gitrepo.Config
	if w.stored == nil {
		if repo := gitrepo.Open(w.root); repo != nil {
			config = repo.Config
		} else {
			config = gitrepo.Global()
		}
	}
	if author, err := gitview.ParseAuthor(config.UserName + " <" + config.UserEmail + ">"); err == nil {
		return author, nil
	}
	return gitview.Author{Name: "Cairn", Email: "cairn@localhost"}, nil
}

// cleanPath returns a path from the root in the form that listings use.
func cleanPath(path string) (string, error) {
	clean := filepath.Clean(path)
	if !filepath.IsLocal(clean) || strings.ContainsRune(clean, 0) {
		return "", failf(ErrInvalid, "path %s is not inside the workspace", Path(path))
	}
	if clean == "." {
		return "", nil
	}
	return clean, nil
}

func cleanPaths(paths []string) ([]string, error) {
	clean := make([]string, len(paths))
	for i, path := range paths {
		var err error
		if clean[i], err = cleanPath(path); err != nil {
			return nil, err
		}
	}
	return clean, nil
}
