package cairn

import (
	"cmp"
	"context"
	"os"
	"path/filepath"

	"github.com/cairn-workspaces/cairn/internal/gitview"
	"github.com/cairn-workspaces/cairn/internal/listing"
	"github.com/cairn-workspaces/cairn/internal/scan"
	"github.com/cairn-workspaces/cairn/internal/snapshot"
	"github.com/cairn-workspaces/cairn/internal/workdir"
)

// liveRules returns what a directory's workspace knows of it, if this machine has
// saved or restored it: the hashes of its files, and which are private or released. For a
// snapshot with deps it waits until those have arrived.
func (s Snapshots) liveRules(ctx context.Context, source string, withDeps bool) (rules scan.Options, _ error) {
	defer func() { rules.Covered = nil }() // a copy may be read through a mount
	rules = scan.Options{Root: source, Known: listing.Empty(), Threshold: gitview.DefaultThreshold}
	w := &Workspace{options: Options{Home: s.Options.Home, Token: cmp.Or(s.Options.Token, os.Getenv("CAIRN_TOKEN"))}, root: source}
	if w.options.completeHome() != nil { // there can be no local state
		return rules, nil
	}
	rules.Own = []string{w.options.Home}
	binding, known, err := w.home().Binding(source)
	if !known || err != nil {
		return rules, err
	}
	if w.name, w.store, w.fallback = binding.Workspace, string(binding.Store), string(binding.Fallback); filepath.IsAbs(w.store) {
		w.remote.Path = w.store
	}
	if filepath.IsAbs(w.fallback) {
		w.archives.Path = w.fallback
	}
	w.recallKey(binding)
	moving, awaited := false, false
	err = w.run(w.name, false, func(dir *workdir.Dir) error {
		if rules, moving, awaited = dir.ScanOptions(), dir.State.Moving, len(dir.State.Awaited) > 0; dir.State.Restoring != nil {
			return workdir.ErrRestoring
		}
		return nil
	})
	if awaited && withDeps && err == nil {
		if err := w.awaitOthers(ctx); err != nil {
			return rules, err
		}
		return s.liveRules(ctx, source, withDeps)
	}
	if !moving || err != nil {
		return rules, err
	}
	// Half of a rollback is no tree to build.
	if err = w.openStores(ctx); err != nil {
		return rules, err
	}
	err = w.write(ctx, false, func(dir *workdir.Dir) error {
		err := dir.Finish(ctx)
		rules = dir.ScanOptions()
		return err
	})
	return rules, err
}

func (s Snapshots) stored(ctx context.Context, source, slug string, wanted SnapshotOptions) (stored snapshot.Stored, err error) {
	options := s.Options
	options.Progress = nil
	w, err := Open(ctx, source, options)
	if err != nil {
		return stored, err
	}
	if w.root != source { // it is the workspace of a directory further up
		w.root, w.name = source, w.options.Workspace
	}
	w.name = cmp.Or(w.name, slug)
	err = w.read(ctx, func(dir *workdir.Dir) error {
		version, tree, err := loadHistory(ctx, dir).versionWith(ctx, wanted.Ref, len(wanted.With) > 0)
		reader := dir.Log.Reader
		reader.Cache = reader.Cache.ReadOnly()
		stored = snapshot.Stored{Tree: tree, Reader: reader, Checkpoint: version.Checkpoint.Number, Commit: version.Checkpoint.Commit.String()}
		return err
	})
	return stored, err
}

// snapshots returns the snapshots of the workspace's own directory, whatever that is called.
func (w *Workspace) snapshots(dir string) (s Snapshots, slug string) {
	if slug = filepath.Base(w.root); !isLabel(slug) {
		slug = w.Name()
	}
	return Snapshots{Root: filepath.Dir(w.root), Dir: dir, Options: w.options, only: w.root}, slug
}

// source returns the directory that a slug stands for.
func (s Snapshots) source(slug string) (string, error) {
	return realPath(cmp.Or(s.only, filepath.Join(s.Root, slug)))
}
