package cairn

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/cairn-workspaces/cairn/internal/pack"
	"github.com/cairn-workspaces/cairn/internal/transfer"
	"github.com/cairn-workspaces/cairn/internal/workdir"
	"github.com/cairn-workspaces/cairn/internal/wslog"
)

// ForkOptions say what a fork starts from. All may be left empty.
type ForkOptions struct {
	Ref string // the default is HEAD
	// With adds [State] to source and deps.
	With []Class
}

// ForkResult is a new workspace.
type ForkResult struct {
	Workspace string `json:"workspace"`
	Store     string `json:"store"`
	// Checkpoint is its first, and From the one of this workspace that it came from.
	Checkpoint Checkpoint `json:"checkpoint"`
	From       uint64     `json:"from"`
	// SourceOnly is set if retention has taken the deps of that one.
	SourceOnly bool `json:"source_only,omitempty"`
}

// Fork makes a new workspace in the same store from a checkpoint's source and deps.
// It shares nothing with this one, and has none of its history. The store copies the
// content itself, so little passes through this machine. With a key, the fork is encrypted,
// and opens with the same keys as this one.
func (w *Workspace) Fork(ctx context.Context, name string, options ForkOptions) (result *ForkResult, err error) {
	defer explain(&err)
	if err := CheckName(name); err != nil {
		return nil, err
	}
	author, err := w.author()
	if err = errors.Join(err, checkClasses(options.With)); err != nil {
		return nil, err
	}
	err = w.read(ctx, func(dir *workdir.Dir) error {
		probed := make(chan error, 1)
		go func() { probed <- dir.Probe(ctx, dir.Remote, dir.Binding) }()
		h := loadHistory(ctx, dir)
		version, tree, err := h.versionWith(ctx, options.Ref, len(options.With) > 0)
		if err = errors.Join(err, <-probed); err != nil {
			return err
		}
		if err := w.shareKeys(ctx, name); err != nil {
			return fmt.Errorf("fork to %s: %w", name, err)
		}
		row, err := transfer.Fork{
			From: dir.Log, To: wslog.New(&pack.Reader{Store: w.remote, Workspace: name}), Settings: h.state.Settings,
			Platform: version.Platform, Tree: tree, WithState: slices.Contains(options.With, State), Author: author,
			Message: fmt.Sprintf("Fork of %s at checkpoint %d", dir.Workspace, version.Checkpoint.Number),
		}.Run(ctx)
		if err != nil {
			return fmt.Errorf("fork to %s: %w", name, err)
		}
		result = &ForkResult{Workspace: name, Store: w.store, Checkpoint: labels{}.checkpoint(row), From: version.Checkpoint.Number, SourceOnly: version.Thinned}
		return nil
	})
	return result, err
}

// shareKeys gives a fork the keys that its copies of packs are sealed with.
func (w *Workspace) shareKeys(ctx context.Context, fork string) error {
	e := w.encryption
	if e.Identities == nil {
		return nil
	}
	entries, err := wslog.New(&pack.Reader{Store: e.raw, Workspace: fork}).List(ctx, 0, 1)
	if len(entries) > 0 {
		return transfer.ErrExists
	} else if err != nil {
		return err
	}
	return e.keys(fork).Inherit(ctx, e.keys(w.Name()), true)
}
