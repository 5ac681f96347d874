package cairn

import (
	"context"
	"fmt"
	"path/filepath"
	"slices"

	"github.com/cairn-workspaces/cairn/internal/collect"
	"github.com/cairn-workspaces/cairn/internal/mirror"
)

// PurgeOptions say how to purge.
type PurgeOptions struct {
	// DryRun only reports.
	DryRun bool
}

// PurgeResult is what a purge did or, in a dry run, would do.
type PurgeResult struct {
	Workspace string `json:"workspace"`
	DryRun    bool   `json:"dry_run"`
	Paths     []Path `json:"paths"`
	// Saves is how many of the checkpoints and autosaves that are kept had any of the paths.
	Saves int `json:"saves"`
	// Commits gives the new id of each commit that changed. The old ids still work as refs.
	Commits map[string]string `json:"commits"`
	Removed Objects           `json:"removed"`
	// Copies is where the content may still be, out of a purge's reach.
	Copies []string `json:"copies"`
}

// Purge takes files or directories out of all history, with every stored byte of theirs, and
// keeps them from being saved again. It leaves the disk as it is. Checkpoints keep their
// numbers; their commits change. All archives go too, and it collects as [Workspace.GC] does
// with no grace period. Through a server it takes admin scope.
func (w *Workspace) Purge(ctx context.Context, paths []string, options PurgeOptions) (_ *PurgeResult, err error) {
	defer explain(&err)
	if paths, err = cleanPaths(paths); err != nil {
		return nil, err
	}
	if len(paths) == 0 || slices.Contains(paths, "") {
		return nil, failf(ErrInvalid, "name the files or directories to purge; `cairn delete` erases a whole workspace")
	}
	if w.Name() == "" {
		return nil, w.errUnnamed(ctx)
	}
	result := &PurgeResult{Workspace: w.Name(), DryRun: options.DryRun, Commits: map[string]string{}}
	for _, path := range paths {
		result.Paths = append(result.Paths, Path(path))
	}
	if !options.DryRun { // a pending archive may hold them too
		if err := w.detached(w.Name()).changeStored(ctx, func() error { return nil }); err != nil {
			return nil, err
		}
	}
	pushed := mirror.NewPurge(filepath.Join(w.options.Home, "purge"), w.newLog(), result.Paths)
	defer pushed.Close()
	report, err := w.collect(ctx, collect.Options{DryRun: options.DryRun, Purge: &collect.Purge{Paths: result.Paths, Pushed: pushed.Rewrite}})
	if err != nil {
		return nil, err
	}
	result.Saves, result.Removed, result.Copies = report.Purged.Saves, Objects(report.Removed), w.copiesLeft(report)
	for old, now := range report.Purged.Commits {
		result.Commits[old.String()] = now.String()
	}
	if !options.DryRun {
		w.tellDirectory(ctx)
	}
	return result, nil
}

func (w *Workspace) copiesLeft(report *collect.Report) (copies []string) {
	const most = 20
	add := func(format string, names []string) {
		for _, name := range names[:min(len(names), most)] {
			copies = append(copies, fmt.Sprintf(format, Path(name)))
		}
	}
	add("%s has, or had, some of the same content; purge that too", report.Purged.Twins)
	add("the captured %s has it, if it was ever committed or staged there", report.Purged.Git)
	add("%s is damaged, so it could not be rewritten", report.Unread)
	if report.Purged.ArchivesElsewhere {
		copies = append(copies, "archives in a fallback store that this command was not given; purge again with --fallback-store or, after a move, in the new store")
	}
	if report.Purged.Markers > 0 {
		copies = append(copies, "a degraded pod has written an archive meanwhile; purge again once it has recovered")
	}
	copies = append(copies, "directories that hold it, and their build snapshots", "clones, exports and forks that were made before")
	if w.remote.Path == "" {
		return append(copies, "old versions of objects, if the bucket keeps versions or deletes softly; and its replicas and backups")
	}
	return append(copies, "backups of the store")
}
