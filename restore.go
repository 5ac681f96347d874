package cairn

import (
	"context"
	"fmt"
	"os"
	"strings"

	"github.com/cairn-workspaces/cairn/internal/workdir"
	"github.com/cairn-workspaces/cairn/internal/wslog"
)

// RestoreOptions say what to restore. All may be left empty.
type RestoreOptions struct {
	// Ref is the checkpoint to make the directory equal to. Without one, the
	// directory is filled from main, or catches up with it and keeps its unsaved
	// changes where those do not conflict.
	Ref string
	// ForeignDeps restores dependencies that were installed on another platform.
	ForeignDeps bool
	// SkipArchives goes by the log alone. Without it a restore of main needs an answer
	// from the fallback store too, which may hold the last work of a pod that died degraded.
	SkipArchives bool
	// Forget is as in [CheckpointOptions].
	Forget bool
}

// RestoreResult says what a restore did.
type RestoreResult struct {
	Workspace string `json:"workspace"`
	// Checkpoint is the last one that the directory now holds. It is nil if the
	// workspace is new.
	Checkpoint *Checkpoint `json:"checkpoint"`
	// Rescued is all of the workspace's rescued branches. SavedTo is the one on
	// which this restore put what it found unsaved, if it did.
	Rescued []string `json:"rescued"`
	SavedTo string   `json:"saved_to,omitempty"`
	// KeptChanges is set if the directory still has unsaved changes of its own.
	KeptChanges bool `json:"kept_changes"`
	// DepsLeftOut is set if dependencies must be installed again.
	DepsLeftOut bool `json:"deps_left_out"`
	// FromArchive is set if the content was read from an archive.
	FromArchive  bool     `json:"from_archive"`
	FilesWritten int      `json:"files_written"`
	FilesRemoved int      `json:"files_removed"`
	BytesWritten int64    `json:"bytes_written"`
	Warnings     []string `json:"warnings"`
}

// Restore fills the directory, finishes an interrupted restore, or catches up. It
// creates the directory if need be. Whatever it would overwrite, and the store
// does not hold, is first saved on a rescued branch.
//
// A workspace that is named but has no checkpoint yet is no error.
func (w *Workspace) Restore(ctx context.Context, options RestoreOptions) (result *RestoreResult, err error) {
	defer explain(&err)
	if err := w.needRoot(); err != nil {
		return nil, err
	}
	if w.Name() == "" {
		return nil, w.errUnnamed(ctx)
	}
	if w.pod != nil {
		return w.pod.restore(ctx, options)
	}
	author, err := w.author()
	if err != nil {
		return nil, err
	}
	if err := os.MkdirAll(w.root, 0o777); err != nil {
		return nil, err
	}
	err = w.write(ctx, options.Forget, func(dir *workdir.Dir) error {
		done, err := dir.Restore(ctx, workdir.RestoreOptions{Ref: options.Ref, ForeignDeps: options.ForeignDeps, SkipArchives: options.SkipArchives, Author: author})
		if err == nil {
			result = w.restoreResult(done)
		}
		return err
	})
	return result, err
}

// restore is all that a restore may do under a running agent: catch up, or fill a directory that was emptied.
func (p *Pod) restore(ctx context.Context, options RestoreOptions) (result *RestoreResult, err error) {
	if options.Ref != "" || options.Forget {
		return nil, failf(ErrConflict, "`cairn run` is live here, and keeps the directory at the head; `cairn rollback REF` goes back")
	}
	if err := p.retryFill(ctx); err != nil {
		return nil, err
	}
	if err := p.Sync(ctx); err != nil {
		return nil, err
	}
	err = p.write(ctx, func(dir *workdir.Dir) error {
		if !dir.Owns() {
			return errFenced()
		}
		done, err := dir.Restore(ctx, workdir.RestoreOptions{ForeignDeps: p.options.ForeignDeps, SkipArchives: true, Author: p.author})
		if err == nil {
			result = p.w.restoreResult(done)
		}
		return err
	})
	return result, err
}

func errFenced() error {
	return failf(ErrConflict, "a newer pod has claimed the workspace, so this one cannot go to main; do it there, or start this one again")
}

func (w *Workspace) restoreResult(done *workdir.Restored) *RestoreResult {
	result := &RestoreResult{
		Workspace: w.Name(), FromArchive: done.FromArchive || done.Version.Archived, Rescued: done.Log.Rescued(), SavedTo: done.Rescued, KeptChanges: done.KeptChanges, DepsLeftOut: done.DepsLeftOut,
		FilesWritten: done.Written, FilesRemoved: done.Removed, BytesWritten: done.Bytes, Warnings: append([]string{}, done.Warnings...),
	}
	version := done.Version
	if version.Entry == 0 {
		return result
	}
	result.Checkpoint = new(labelsOf(done.Log).checkpoint(version.Checkpoint))
	warnf := func(format string, args ...any) {
		result.Warnings = append(result.Warnings, fmt.Sprintf(format, args...))
	}
	for _, recovered := range done.Recovered {
		warnf("took in the archive that %q left while it could not reach the log, on %s", recovered.Writer, recovered.Branch)
		if recovered.Partial {
			warnf("that archive lacks its dependencies, so they are those of the save before it; reinstall them")
		}
	}
	if claim := done.Log.Claim; claim.Fallback != "" && !claim.Ended && claim.Fallback != w.fallback {
		warnf("the last pod kept its archives in %q; if it died degraded, start again with that as CAIRN_FALLBACK_STORE", claim.Fallback)
	}
	if from := version.Platform; done.DepsLeftOut {
		warnf("dependencies were left out, as they were installed on %q; reinstall them, or restore with --foreign-deps",
			strings.TrimSuffix(from.OS+"/"+from.Arch+"/"+from.Libc, "/"))
	} else if done.DepsMoved {
		warnf("a virtualenv's scripts name the directory that it was saved from, %s; restore there, or make it again", from.Root)
	}
	if version.Thinned {
		warnf("retention has kept only the source of checkpoint %d, so dependencies and state were left as they are", version.Checkpoint.Number)
	}
	if missed := len(version.Checkpoint.Skipped) + len(version.Checkpoint.Unsettled); missed > 0 {
		warnf("checkpoint %d could not capture all paths; `cairn show %[1]d` lists the %d that may be older or missing", version.Checkpoint.Number, missed)
	}
	if version.Entry != done.Log.Branches[wslog.Main] {
		warnf("this is not the head of main, so checkpoints from here go to a rescued branch; `cairn restore main` returns to it")
	}
	return result
}
