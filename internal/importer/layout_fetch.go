package importer

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"

	"github.com/cairn-workspaces/cairn/internal/gitview"
	"github.com/cairn-workspaces/cairn/internal/listing"
	"github.com/cairn-workspaces/cairn/internal/store"
	"github.com/cairn-workspaces/cairn/internal/wire"
)

func (l *Layout) fetch(r *run) error {
	r.disk.layout, r.fetchLFS = l, func(id wire.Hash, path string) error { return l.fetchLFS(r.ctx, id, path) }
	if err := l.fetchRepo(r); err != nil {
		return fmt.Errorf("%s: %w", l.repo.Name, err)
	}
	if err := l.fetchTree(r); err != nil {
		return fmt.Errorf("%s: %w", l.tree.Name, err)
	}
	if r.repo == nil && r.disk.tree == nil && len(l.assets) == 0 {
		return fmt.Errorf("%w: %s has no commit, and there is no tree", ErrNoProject, l.repo.Name)
	}
	return nil
}

func (l *Layout) fetchRepo(r *run) error {
	if l.repo == nil {
		return nil
	}
	into, err := newStage(filepath.Join(r.Work, "repo"))
	if err != nil {
		return err
	}
	defer into.root.Close()
	if _, err := r.unpack(l.store, l.repo, into, unpacking{wanted: func(path string) bool { return listing.Within(path, ".git") }}); err != nil {
		return err
	}
	if !into.isDir(".git") {
		return errors.New("it has no top-level .git directory")
	}
	if err := into.disarm(); err != nil {
		return err
	}
	r.disk.gitDir = filepath.Join(into.path, ".git")
	repo, tip, err := r.openRepo(r.disk.gitDir, "", l.Branch)
	if err == nil && tip != (wire.GitID{}) {
		r.repo, r.tip = repo, tip
	}
	return err
}

func (l *Layout) fetchTree(r *run) error {
	if l.tree == nil {
		return nil
	}
	into, err := r.stage()
	if err != nil {
		return err
	}
	// The output of `git archive` names its commit. The repository has that one better, with no export-ignore or export-subst.
	r.disk.tree, err = r.unpack(l.store, l.tree, into, unpacking{hasCommit: func(id wire.GitID) (bool, error) {
		if r.repo == nil {
			return false, nil
		}
		return r.repo.Reaches(r.tip, id)
	}})
	if err != nil || r.disk.tree == nil {
		return err
	}
	if err := into.disarm(); err != nil {
		return err
	}
	if r.disk.hasGit = into.isDir(".git"); !r.disk.hasGit {
		return nil
	}
	// A live disk may have been packed while git was at work.
	if err = l.weighOwnRepo(r, filepath.Join(into.path, ".git")); err != nil && r.repo != nil {
		r.warnf("the .git in %s cannot be read, so the history is that of %s: %v", treeKey, repoKey, err)
		return nil
	}
	return err
}

// weighOwnRepo takes the history from the tree's own .git, if that has all that the repository has.
func (l *Layout) weighOwnRepo(r *run, dir string) error {
	own, tip, err := r.openRepo(dir, "", l.Branch)
	if err != nil || tip == (wire.GitID{}) {
		return err
	}
	if r.disk.tree.commit = tip; r.repo == nil {
		r.repo, r.tip = own, tip
		return nil
	}
	ahead, err := own.Reaches(tip, r.tip)
	if err != nil {
		return err
	}
	other := own
	if ahead {
		r.repo, r.tip, other = own, tip, r.repo
	}
	r.repo.Also = other
	for name, id := range other.Refs {
		if _, has := r.repo.Refs[name]; !has && strings.HasPrefix(name, tagPrefix) {
			r.repo.Refs[name] = id
		}
	}
	return nil
}

func (l *Layout) fetchLFS(ctx context.Context, id wire.Hash, path string) error {
	for _, key := range []string{gitview.LFSPath(id), "lfs/objects/" + id.String()} {
		body, err := l.store.Open(ctx, l.Project+"/"+key, store.Range{})
		if errors.Is(err, store.ErrNotFound) {
			continue
		} else if err != nil {
			return err
		}
		sum := sha256.New()
		file, err := os.Create(path)
		if err == nil {
			_, err = io.Copy(io.MultiWriter(file, sum), body)
			err = cmp.Or(err, file.Close())
		}
		if _ = body.Close(); err != nil || wire.Hash(sum.Sum(nil)) == id {
			return err
		}
	}
	return nil
}
