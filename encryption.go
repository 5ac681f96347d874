package cairn

import (
	"cmp"
	"context"
	"os"
	"time"

	"github.com/cairn-workspaces/cairn/internal/listing"
	"github.com/cairn-workspaces/cairn/internal/local"
	"github.com/cairn-workspaces/cairn/internal/sealed"
	"github.com/cairn-workspaces/cairn/internal/store"
	"github.com/cairn-workspaces/cairn/internal/workdir"
)

// encryption lies between a workspace and its stores, with or without a key: a writer
// that has none must still keep plain text out of an encrypted workspace.
type encryption struct {
	*sealed.Vault
	// raw and rawArchives are the stores with their bytes as they are stored.
	raw, rawArchives workdir.Remote
}

func newEncryption(config sealed.Config, raw, rawArchives workdir.Remote) *encryption {
	return &encryption{sealed.NewVault(config), raw, rawArchives}
}

// remotes returns the stores as the engine uses them.
func (e *encryption) remotes() (remote, archives workdir.Remote) {
	raw, rawArchives := e.raw, e.rawArchives
	remote, archives = raw, rawArchives
	remote.Store = e.Wrap(raw.Store)
	remote.Retrying = func(policy store.Policy) store.Store { return e.Wrap(raw.With(policy).Store) }
	if rawArchives.Store != nil {
		archives.Store = e.WrapFallback(rawArchives.Store, raw.Store)
		archives.Retrying = func(policy store.Policy) store.Store {
			return e.WrapFallback(rawArchives.With(policy).Store, raw.With(policy).Store)
		}
	}
	return remote, archives
}

// allowingPlain is for reading workspaces that may not be encrypted.
func (e *encryption) allowingPlain() *encryption {
	config := e.Config
	config.AllowPlain = true
	return newEncryption(config, e.raw, e.rawArchives)
}

func (e *encryption) keys(workspace string) sealed.Keys { return e.Keys(e.raw.Store, workspace) }

// encrypt puts encryption between the workspace and its stores, which have just been opened.
func (w *Workspace) encrypt() (err error) {
	config := sealed.Config{AllowPlain: w.options.AllowPlain}
	if w.options.KeyFile != "" {
		if config.Identities, err = sealed.ReadIdentities(w.options.KeyFile); err != nil {
			return err
		}
	}
	w.use(newEncryption(config, w.remote, w.archives))
	return nil
}

func (w *Workspace) use(e *encryption) {
	w.encryption = e
	w.remote, w.archives = e.remotes()
}

// recallKey fills in what the directory remembers of its key. That serves any workspace that
// the directory is saved to, but leave to go without encryption holds only for the one.
func (w *Workspace) recallKey(remembered local.Binding) {
	if w.store == string(remembered.Store) && w.name == remembered.Workspace {
		w.options.AllowPlain = w.options.AllowPlain || remembered.AllowPlain
	}
	if w.options.KeyFile == "" && w.options.AllowPlain {
		if _, err := os.Stat(string(remembered.KeyFile)); err != nil { // a plain workspace outlives the key that it never used
			return
		}
	}
	w.options.KeyFile = cmp.Or(w.options.KeyFile, string(remembered.KeyFile))
}

// recallKeys gives the vault the directory's copy of its workspace's keys.
func (e *encryption) recallKeys(dir *workdir.Dir) {
	e.Recall(dir.Workspace, dir.Home.Folder(dir.Binding).KeysFile(), dir.State.Log.Last > 0)
}

// admit refuses a key that does not fit, before anything is captured. A directory that has
// never read the log finds that out from its first request.
func (e *encryption) admit(ctx context.Context, dir *workdir.Dir) error {
	if dir.State.Log.Last == 0 {
		return nil
	}
	return e.Admit(ctx, e.raw.Store, dir.Workspace)
}

// checkKeyOutside refuses a key that would be saved, shown in diffs, and lost with the disk that it protects.
func (w *Workspace) checkKeyOutside() error {
	if w.options.KeyFile == "" {
		return nil
	}
	if path, _ := realPath(w.options.KeyFile); listing.Within(path, w.root) {
		return failf(ErrKey, "the key file %s lies in the workspace %s, and would be saved with it; keep it outside", w.options.KeyFile, w.root)
	}
	return nil
}

// checkKey is the doctor's test of a key.
func (w *Workspace) checkKey(ctx context.Context) (_ Check, err error) {
	started, info := time.Now(), sealed.Info{}
	if w.Name() != "" {
		info, err = w.encryption.keys(w.Name()).Info(ctx)
	}
	detail := w.options.KeyFile + " will encrypt a new workspace"
	switch {
	case info.Encrypted:
		detail = w.options.KeyFile + " opens workspace " + w.Name()
	case info.Exists && w.options.AllowPlain:
		detail = "workspace " + w.Name() + " is not encrypted, which is allowed"
	case info.Exists:
		err = sealed.ErrNotEncrypted(w.Name())
	}
	if err != nil {
		detail = err.Error()
	}
	return Check{Name: "key", OK: err == nil, Detail: detail, Elapsed: time.Since(started)}, err
}

// NeedEncrypted fails if the workspace is not encrypted. It is for a pod that acts
// for a caller who has a key, and makes no request then.
func (w *Workspace) NeedEncrypted(ctx context.Context) (err error) {
	defer explain(&err)
	plain, err := w.encryption.keys(w.Name()).Plain(ctx)
	if plain {
		return sealed.ErrNotEncrypted(w.Name())
	}
	return err
}
