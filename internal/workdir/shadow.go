package workdir

import (
	"context"
	"fmt"

	"github.com/cairn-workspaces/cairn/internal/listing"
	"github.com/cairn-workspaces/cairn/internal/wire"
	"github.com/cairn-workspaces/cairn/internal/wslog"
)

// preferArchive makes a restore in dual_shadow read the archive of its save, if there is
// one. Where the two differ the archive wins, and that is reported. The log's listing has
// just been loaded, with the given error.
func (r *restore) preferArchive(ctx context.Context, entry uint64, logErr error) error {
	named := r.result.Log.Archive
	if r.options.SkipArchives || r.distrustArchive || r.modeIn(r.result.Log) != wslog.DualShadow || named == nil || named.Of != entry || r.result.Version.Archived {
		return logErr
	}
	archived, err := r.Log.ArchiveTree(ctx, named.Tarballs()...)
	switch {
	case err != nil:
		r.warnf("the archive cannot be read, so the log was: %v", err)
		return logErr
	case logErr == nil && listing.Distance(r.tree, archived) < listing.Changed:
		r.target, r.result.FromArchive = listing.Lend(r.tree, archived, func(_, _ *listing.Node) bool { return true }), true
		return nil
	case logErr == nil:
		for change := range listing.Diff(r.tree, archived) {
			if change.Weight() == listing.Changed {
				r.warnf("the archive and the log differ, first at %s, and the archive was restored; `cairn parity` lists the rest", wire.Path(change.Path))
				break
			}
		}
	default:
		save, err := r.Log.Entry(ctx, entry)
		if err == nil {
			r.result.Version = wslog.Version{}.After(save)
			r.result.Version.Checkpoint, err = r.Log.Row(ctx, entry)
		}
		if err != nil {
			return logErr
		}
		r.warnf("the log cannot be read, so the archive was restored: %v", logErr)
	}
	// The next save stores all of it in the log again.
	r.result.Version.Archived, r.result.Version.Shards, r.result.FromArchive = true, nil, true
	r.tree, r.marked, r.target = archived, archived, archived
	return nil
}

func (r *restore) warnf(format string, args ...any) {
	r.result.Warnings = append(r.result.Warnings, fmt.Sprintf(format, args...))
}
