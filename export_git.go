package cairn

import (
	"context"
	"errors"
	"os"
	"path/filepath"

	"github.com/cairn-workspaces/cairn/internal/mirror"
	"github.com/cairn-workspaces/cairn/internal/workdir"
)

// GitExport is a git repository that was made of a workspace.
type GitExport struct {
	Path        Path   `json:"path"`
	Checkpoints uint64 `json:"checkpoints"`
	Commit      string `json:"commit"` // of main
	LFSObjects  int    `json:"lfs_objects"`
}

// ExportGit makes the bare repository that a server would serve, with every LFS object in
// it. The path must be free or an empty directory, and gets all of it or nothing. It needs git.
func (w *Workspace) ExportGit(ctx context.Context, path string) (result *GitExport, err error) {
	defer explain(&err)
	if path, err = filepath.Abs(path); err != nil {
		return nil, err
	}
	if names, err := os.ReadDir(path); len(names) > 0 || err != nil && !os.IsNotExist(err) {
		return nil, failf(ErrInvalid, "%s is there already; name a new or empty directory", path)
	}
	err = w.readRows(ctx, func(dir *workdir.Dir) error {
		h := loadHistory(ctx, dir)
		if h.err == nil && h.state.Last == 0 {
			return w.errNoSuchWorkspace()
		}
		head, err := h.row(ctx, "main")
		if err = errors.Join(err, os.MkdirAll(filepath.Dir(path), 0o777)); err != nil {
			return err
		}
		staged, err := os.MkdirTemp(filepath.Dir(path), ".cairn-new-")
		if err != nil {
			return err
		}
		defer func() { _ = os.RemoveAll(staged) }()
		result = &GitExport{Path: Path(path), Checkpoints: h.state.Checkpoints, Commit: head.Commit.String()}
		repo := mirror.Repo(filepath.Join(staged, "repository"))
		if err := repo.Build(ctx, dir.Log, h.state); err != nil {
			return err
		}
		if result.LFSObjects, err = repo.Detach(ctx, dir.Log); err != nil {
			return err
		}
		_ = os.Remove(path) // it is empty
		return os.Rename(string(repo), path)
	})
	if err != nil {
		return nil, err
	}
	return result, nil
}
