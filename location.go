package cairn

import (
	"cmp"
	"os"
	"path/filepath"

	"github.com/cairn-workspaces/cairn/internal/listing"
	"github.com/cairn-workspaces/cairn/internal/local"
)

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

func (w *Workspace) errNoRoot() error {
	return failf(ErrNotFound, "there is no directory %s; check the path, or create it with `cairn restore`", w.root)
}
