package cairn

import (
	"cmp"
	"context"
	"os"
	"path/filepath"
	"strings"

	"github.com/cairn-workspaces/cairn/internal/classify"
	"github.com/cairn-workspaces/cairn/internal/listing"
	"github.com/cairn-workspaces/cairn/internal/pack"
	"github.com/cairn-workspaces/cairn/internal/workdir"
)

// Release makes private paths source, and saves the directory. From then on they are
// in diffs, commits, build contexts and forks, and they stay in that history.
//
// It lifts only what Cairn adds to git's own rules. A file is released whatever its
// name or type. A directory must be one that is private only for having been so; the
// secrets in it stay private. It returns as [Workspace.Checkpoint] does.
func (w *Workspace) Release(ctx context.Context, paths ...string) (result *CheckpointResult, err error) {
	defer explain(&err)
	save, err := w.saveOptions(CheckpointOptions{})
	if err = cmp.Or(err, w.needRoot()); err != nil {
		return nil, err
	}
	if paths, err = cleanPaths(paths); err != nil {
		return nil, err
	}
	if len(paths) == 0 {
		return nil, failf(ErrInvalid, "name the paths to release; `cairn status` lists those that are kept private")
	}
	err = w.change(ctx, func(dir *workdir.Dir) (err error) {
		for _, path := range paths {
			if err := w.planRelease(dir, path, &save); err != nil {
				return err
			}
		}
		result, err = w.checkpoint(ctx, dir, save)
		return err
	})
	return result, err
}

func (w *Workspace) planRelease(dir *workdir.Dir, path string, save *workdir.SaveOptions) error {
	info, err := os.Lstat(filepath.Join(w.root, path))
	if err != nil {
		return failf(ErrNotFound, "there is no %s to release; `cairn status` lists the paths that are kept private", Path(path))
	}
	verdict, err := dir.Explain(path)
	if err != nil {
		return err
	}
	parent, _ := listing.Split(path)
	above, err := dir.Explain(parent)
	if err != nil {
		return err
	}
	sticky := verdict.Reason == classify.WasPrivate || verdict.Reason == classify.RulesUnread
	switch {
	case info.IsDir() && (verdict.Class == pack.Source || sticky && above.Class == pack.Source):
		save.Unstick = append(save.Unstick, path)
	case verdict.Class == pack.Source:
	case !verdict.Releasable():
		return failf(ErrInvalid, "%s is %s (%s), which a release does not change; change that rule, or track it with `git add -f`",
			Path(path), verdict.Class, verdict.Explain())
	case info.IsDir():
		return failf(ErrInvalid, "%s is private as a whole (%s); release its files one by one", Path(strings.TrimSuffix(path, "/")+"/"), verdict.Explain())
	default:
		save.Release = append(save.Release, Path(path))
	}
	return nil
}
