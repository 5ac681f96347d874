package scan

import (
	"context"
	"slices"
	"strings"

	"github.com/cairn-workspaces/cairn/internal/classify"
	"github.com/cairn-workspaces/cairn/internal/listing"
)

// completeRepositories adds the git objects that appeared during the last round.
//
// A ref or an index that was read in that round can name an object that was
// written after the walk had passed its directory. Git writes objects first, so
// a later walk finds them all, and objects that nothing names do no harm.
func (s *Scanner) completeRepositories(ctx context.Context, tree *listing.Node, last *walk, readers []*reader) (*listing.Node, error) {
	racy := last.gitAtWork.Load() || slices.ContainsFunc(last.jobs, func(j *job) bool {
		return j.verdict.Reason == classify.GitDir && (j.outcome == vanished || j.ctime+int64(kernelTick) > last.started)
	})
	for pass := 0; racy && pass < len(pauses); pass++ {
		found, err := s.walk(ctx, tree, false)
		if err != nil {
			return nil, err
		}
		found.jobs = slices.DeleteFunc(found.jobs, func(j *job) bool { return !inObjectStore(tree, j.path) })
		if err := s.read(ctx, found, tree, readers, len(pauses)); err != nil {
			return nil, err
		}
		added := slices.DeleteFunc(found.changes(), func(c listing.Change) bool { return c.New == nil || !inObjectStore(tree, c.Path) })
		if tree, err = listing.Apply(tree, added); err != nil {
			return nil, err
		}
		// A walk misses an object that moves to a pack meanwhile, and only the next
		// walk's finding no new pack shows that none did.
		racy = pass == 0 || slices.ContainsFunc(found.jobs, func(j *job) bool {
			return strings.Contains(j.path, "/objects/pack/") && (j.old == nil || j.outcome == vanished)
		})
	}
	return tree, nil
}

// inObjectStore reports whether a path is below the objects directory of a
// repository that the listing holds.
func inObjectStore(tree *listing.Node, path string) bool {
	end := strings.LastIndex(path, "/objects/")
	if end < 0 || !strings.Contains("/"+path[:end+1], "/.git/") {
		return false
	}
	repository := tree.Find(path[:end])
	return repository.Child("objects").IsDir() && repository.Child("refs").IsDir()
}
