package importer

import (
	"cmp"
	"os"
	"path/filepath"
	"slices"

	"github.com/cairn-workspaces/cairn/internal/apply"
	"github.com/cairn-workspaces/cairn/internal/fsys"
	"github.com/cairn-workspaces/cairn/internal/gitview"
	"github.com/cairn-workspaces/cairn/internal/listing"
	"github.com/cairn-workspaces/cairn/internal/mirror"
	"github.com/cairn-workspaces/cairn/internal/pack"
	"github.com/cairn-workspaces/cairn/internal/wire"
	"github.com/cairn-workspaces/cairn/internal/workdir"
	"github.com/cairn-workspaces/cairn/internal/wslog"
)

// fill completes the stage, and returns a scan of it as it was on the way.
func (r *run) fill(tip *listing.Node, releasable []string) (*listing.Node, error) {
	d := &r.disk
	d.tracked = nil
	for path, node := range tip.All() {
		if !node.IsDir() {
			d.tracked = append(d.tracked, path)
		}
	}
	if d.tree != nil {
		d.tracked = append(d.tracked, d.tree.archived...)
	}
	if err := cmp.Or(r.placeGit(!d.hasGit), r.resolvePointers()); err != nil {
		return nil, err
	}
	found, err := r.scan(tip, tip, r.unchanged(tip, releasable))
	if err != nil {
		return nil, err
	}
	onDisk := found.Tree
	stale, err := r.setAsideIfStale(tip, onDisk)
	if err != nil {
		return nil, err
	}
	d.private = map[string]bool{}
	notePrivate("", onDisk, d.private)
	if target := r.target(tip, onDisk, stale); target != onDisk {
		if err := cmp.Or(r.checkOut(onDisk, target), r.placeGit(stale)); err != nil {
			return nil, err
		}
	}
	if d.layout != nil {
		if err := r.addAssets(tip, d.tree != nil && !stale); err != nil {
			return nil, err
		}
		if err := r.addDeps(); err != nil {
			return nil, err
		}
	}
	d.filled = true
	return onDisk, r.resolvePointers()
}

// notePrivate adds the outermost private paths, which stay so whatever rules the tip brings.
func notePrivate(dir string, tree *listing.Node, paths map[string]bool) {
	for _, node := range tree.Children {
		if path := listing.Join(dir, node.Name); node.Class != pack.Source {
			paths[path] = true
		} else if node.IsDir() {
			notePrivate(path, node, paths)
		}
	}
}

// without returns a tree less the nodes that are unwanted, and all that they hold.
func without(tree *listing.Node, unwanted func(*listing.Node) bool) *listing.Node {
	return listing.Rewrite(tree, func(node *listing.Node) *listing.Node {
		if unwanted(node) {
			return nil
		}
		return node
	})
}

// target returns what the stage must hold, before assets and deps are added.
func (r *run) target(tip, onDisk *listing.Node, stale bool) *listing.Node {
	isPrivate := func(node *listing.Node) bool { return node.Class != pack.Source }
	switch tree := r.disk.tree; {
	case stale:
		return listing.Overlay(tip, without(onDisk, func(node *listing.Node) bool { return !isPrivate(node) && !node.Holds(isPrivate) }))
	case tree != nil && tree.archived != nil:
		return listing.Overlay(onDisk, r.unexported(tip, onDisk))
	case tree != nil:
		return onDisk
	case r.lender == nil || r.lender != r.dir.State.Saved:
		return listing.Overlay(tip, onDisk)
	}
	// No commit is new, so what an earlier tree brought stays.
	hasDeps := r.disk.layout != nil && r.disk.layout.deps != nil
	return listing.Overlay(onDisk, without(r.lender, func(node *listing.Node) bool {
		return node == r.lender.Child(".git") && r.disk.hasGit || hasDeps && node.Class == pack.Deps && node.Name == modulesDir
	}))
}

// checkOut makes the stage equal to a listing.
func (r *run) checkOut(from, to *listing.Node) error {
	root, err := fsys.OpenRoot(r.disk.stage.path)
	if err != nil {
		return err
	}
	defer root.Close()
	defer r.disk.stage.changed()
	// Its nodes get stamps, which those of the log's listings must not have.
	to = listing.Rewrite(to, func(node *listing.Node) *listing.Node { return new(*node) })
	_, err = apply.Run(r.ctx, apply.Options{Root: root, RootPath: r.disk.stage.path, From: from, To: to, Reader: r.dir.Log.Reader, Progress: r.Progress})
	return err
}

// placeGit, if asked to, makes the repository's .git that of the stage.
func (r *run) placeGit(asked bool) error {
	d := &r.disk
	if asked && d.gitDir != "" {
		path := filepath.Join(d.stage.path, ".git")
		if err := cmp.Or(fsys.RemoveTree(r.ctx, path), os.Rename(d.gitDir, path)); err != nil {
			return err
		}
		d.gitDir, d.hasGit = "", true
		d.stage.changed()
	}
	return r.includeAssets()
}

// isStale reports whether the tree, whose source has this id in the view, is older than the repository.
func (r *run) isStale(view wire.GitID) (bool, error) {
	tree := r.disk.tree
	if view == r.rowOf(r.tip).Tree || tree.commit == r.tip {
		return false, nil
	}
	if slices.ContainsFunc(r.rows, func(row wslog.Checkpoint) bool { return row.Tree == view && mirror.SourceOf(row) != wire.GitID{} }) {
		return true, nil
	}
	if tree.commit != (wire.GitID{}) {
		if behind, err := r.repo.Reaches(r.tip, tree.commit); behind || err != nil {
			return behind, err
		}
	}
	commit, err := r.repo.Commit(r.tip)
	return err == nil && tree.written.Before(commit.Committer.Time), err
}

// setAsideIfStale reports whether the tree is older than the repository. If it has source that
// no checkpoint has, it is first saved on a rescued branch.
func (r *run) setAsideIfStale(tip, onDisk *listing.Node) (stale bool, _ error) {
	if r.repo == nil || r.disk.tree == nil {
		return false, nil
	}
	view, err := gitview.Hash(tip, onDisk, func(file *listing.Node) ([]byte, error) { return r.dir.Log.Reader.Load(r.ctx, file.Pieces) })
	if err == nil {
		stale, err = r.isStale(view)
	}
	if !stale || err != nil {
		return false, err
	}
	if slices.ContainsFunc(r.rows, func(row wslog.Checkpoint) bool { return row.Tree == view }) {
		r.warnf("%s is older than the repository, so only its private files were taken", treeKey)
		return true, nil
	}
	parent := r.tip
	if _, known := r.converted[r.disk.tree.commit]; known {
		parent = r.disk.tree.commit
	}
	d, err := r.aside(r.rowOf(parent))
	if err != nil {
		return false, err
	}
	p, err := d.Propose(r.ctx, onDisk, workdir.SaveOptions{Message: "A working directory that is older than the repository", Author: r.Author})
	if err == nil {
		p.Intent = wslog.AsRescue
		err = r.extend(d, p)
	}
	if err == nil {
		r.warnf("%s is older than the repository and differs from its commits, so its source is on %s", treeKey, d.State.Lineage.Branch)
	}
	return true, err
}
