package cairn

import (
	"cmp"
	"context"
	"fmt"
	"path/filepath"

	"github.com/cairn-workspaces/cairn/internal/listing"
	"github.com/cairn-workspaces/cairn/internal/pack"
	"github.com/cairn-workspaces/cairn/internal/sealed"
	"github.com/cairn-workspaces/cairn/internal/transfer"
	"github.com/cairn-workspaces/cairn/internal/workdir"
	"github.com/cairn-workspaces/cairn/internal/wslog"
)

// MoveResult says where a workspace now is too.
type MoveResult struct {
	Workspace   string `json:"workspace"`
	Store       string `json:"store"`
	Checkpoints uint64 `json:"checkpoints"`
	// ObjectsCopied and BytesCopied leave out what an earlier call had copied.
	ObjectsCopied int   `json:"objects_copied"`
	BytesCopied   int64 `json:"bytes_copied"`
	// Followed is set if the directory now remembers the new store.
	Followed bool `json:"followed"`
}

// Move copies the workspace's whole history to another store, checking it on the
// way. It can be repeated, and then copies only what is missing. The old copy stays.
//
// A directory that was saved to the old store goes on in the new one, from the next
// [Open] that names no store.
func (w *Workspace) Move(ctx context.Context, store string) (result *MoveResult, err error) {
	defer explain(&err)
	return w.moveTo(ctx, store, false)
}

// MoveEncrypted is [Workspace.Move] for a workspace that need not be encrypted, and whose copy is.
func (w *Workspace) MoveEncrypted(ctx context.Context, store string) (result *MoveResult, err error) {
	defer explain(&err)
	if w.encryption.Identities == nil {
		return nil, failf(ErrKey, "encrypting takes a key; name its file with --key-file or CAIRN_KEY_FILE, or make one with `cairn key generate FILE`")
	}
	source := w.clone()
	source.use(w.encryption.allowingPlain())
	return source.moveTo(ctx, store, true)
}

func (w *Workspace) moveTo(ctx context.Context, store string, encrypt bool) (result *MoveResult, err error) {
	if store == "" {
		return nil, failf(ErrInvalid, "the store to move to is empty; name a directory, or a bucket such as s3://bucket/prefix")
	}
	if store, err = canonicalStore(store); err != nil {
		return nil, err
	}
	if store == w.store || filepath.IsAbs(store) && listing.Within(w.root, store) {
		return nil, failf(ErrInvalid, "%s is the workspace's present store, or holds its directory; name another", store)
	}
	remote, err := w.openStore(ctx, store)
	if err != nil {
		return nil, err
	}
	author, err := w.author()
	if err != nil {
		return nil, err
	}
	if w.stored != nil {
		return nil, w.needRoot()
	}
	if w.pod != nil {
		return nil, failf(ErrConflict, "a running pod cannot change its store; stop it first")
	}
	err = w.change(ctx, func(dir *workdir.Dir) error {
		there := dir.Config
		there.Store, there.AllowPlain = Path(store), there.AllowPlain && !encrypt
		if err := dir.Refresh(ctx, author, false); err != nil { // a pending archive is work to take along
			return err
		}
		if dir.State.Log.Last == 0 {
			return failf(ErrNotFound, "%s has no workspace %s; `cairn workspaces` lists those that it has", w.store, dir.Workspace)
		}
		if remote.Make != nil {
			if err := remote.Make(); err != nil {
				return err
			}
		}
		if err := dir.Probe(ctx, remote, there.Binding); err != nil {
			return err
		}
		copyKeys, err := w.encryptionOfCopy(ctx, remote, encrypt)
		if err != nil {
			return fmt.Errorf("move %s to %s: %w", dir.Workspace, store, err)
		}
		there.Remote, _ = copyKeys.remotes()
		copied, err := transfer.Move(ctx, dir.Log, wslog.New(&pack.Reader{Store: there.Remote, Workspace: dir.Workspace}), dir.Progress)
		if err != nil {
			return fmt.Errorf("move %s to %s: %w", dir.Workspace, store, err)
		}
		if err := w.handOverArchives(ctx, store, remote); err != nil {
			return fmt.Errorf("move %s to %s: %w", dir.Workspace, store, err)
		}
		result = &MoveResult{
			Workspace: dir.Workspace, Store: store, Checkpoints: dir.State.Log.Checkpoints,
			ObjectsCopied: copied.Objects, BytesCopied: copied.Bytes, Followed: dir.State.HasLineage(),
		}
		if !result.Followed {
			return nil
		}
		defer copyKeys.recallKeys(dir)
		return dir.Rebind(there)
	})
	if err != nil {
		return nil, err
	}
	return result, nil
}

// encryptionOfCopy readies another store for the workspace. An encrypted one keeps its keys there, which
// its archives in a fallback store need.
func (w *Workspace) encryptionOfCopy(ctx context.Context, remote workdir.Remote, encrypt bool) (*encryption, error) {
	here, name := w.encryption, w.Name()
	there := newEncryption(sealed.Config{Identities: here.Identities}, remote, workdir.Remote{})
	plain := here.Identities == nil
	if !plain {
		var err error
		if plain, err = here.keys(name).Plain(ctx); err != nil {
			return nil, err
		}
	}
	switch {
	case !plain:
		return there, there.keys(name).Inherit(ctx, here.keys(name), false)
	case !encrypt:
		there.Identities = nil
		return there, nil
	case w.fallback != "":
		archives, err := here.rawArchives.List(ctx, name+"/archives", "", 1)
		if len(archives) > 0 {
			err = failf(ErrConflict, "the fallback store %s holds archives of %s in plain text; move %[2]s/archives/ from there into %s, and run the command again with `--fallback-store %[3]s`",
				w.fallback, name, w.store)
		}
		if err != nil {
			return nil, err
		}
	}
	if plain, err := there.keys(name).Plain(ctx); plain || err != nil {
		return nil, cmp.Or(err, sealed.ErrTaken)
	}
	return there, nil
}
