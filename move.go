package cairn

import (
	"context"
	"fmt"
	"path/filepath"

	"github.com/cairn-workspaces/cairn/internal/listing"
	"github.com/cairn-workspaces/cairn/internal/pack"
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
	if store == "" {
		return nil, failf(ErrInvalid, "the store to move to is empty; name a directory or s3://bucket/prefix")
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
		there.Store, there.Remote = Path(store), remote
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
		copied, err := transfer.Move(ctx, dir.Log, wslog.New(&pack.Reader{Store: remote, Workspace: dir.Workspace}), dir.Progress)
		if err != nil {
			return fmt.Errorf("move %s to %s: %w", dir.Workspace, store, err)
		}
		result = &MoveResult{
			Workspace: dir.Workspace, Store: store, Checkpoints: dir.State.Log.Checkpoints,
			ObjectsCopied: copied.Objects, BytesCopied: copied.Bytes, Followed: dir.State.HasLineage(),
		}
		if !result.Followed {
			return nil
		}
		return dir.Rebind(there)
	})
	if err != nil {
		return nil, err
	}
	return result, nil
}
