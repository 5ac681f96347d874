package cairn

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/cairn-workspaces/cairn/internal/snapshot"
)

// ReleaseOptions say how to release a snapshot.
type ReleaseOptions struct {
	// Purge deletes it at once. By default one large tree is kept for each slug and
	// choice of classes, out of sight and until it is swept, so that the next
	// snapshot only has to apply the difference.
	Purge bool
}

// Release removes a snapshot, and reports whether there was one.
func (s Snapshots) Release(ctx context.Context, slug, buildID string, options ReleaseOptions) (existed bool, err error) {
	defer explainSnapshot(&err)
	shelf, key, err := s.locate(slug, buildID)
	if err != nil {
		return false, err
	}
	if existed, err = shelf.Release(ctx, key, !options.Purge); err != nil {
		return existed, fmt.Errorf("release %s: %w", shelf.Path(key), err)
	}
	return existed, nil
}

// slugs returns the given slug, or all that have snapshots.
func (s Snapshots) slugs(slug string) (snapshot.Shelf, []string, error) {
	shelf, err := s.shelf()
	switch {
	case err != nil:
		return "", nil, err
	case slug != "" && !isLabel(slug):
		return "", nil, errNotLabel("slug", slug)
	case slug != "":
		_, _, err := s.locate(slug, "0")
		return shelf, []string{slug}, err
	}
	slugs, err := shelf.Slugs()
	return shelf, slices.DeleteFunc(slugs, func(slug string) bool { _, _, err := s.locate(slug, "0"); return err != nil }), err
}

// List returns the snapshots of a slug, or of all if it is empty, oldest first.
func (s Snapshots) List(_ context.Context, slug string) (snapshots []Snapshot, err error) {
	defer explainSnapshot(&err)
	shelf, slugs, err := s.slugs(slug)
	snapshots = []Snapshot{}
	for _, slug := range slugs {
		ids, failure := shelf.Names(slug)
		for _, id := range ids {
			key := snapshot.Key{Slug: slug, ID: id}
			if description, err := shelf.Describe(key); err == nil && isBuildID(id) {
				snapshots = append(snapshots, snapshotOf(shelf, key, description))
			}
		}
		err = errors.Join(err, failure)
	}
	if err != nil {
		return nil, err
	}
	slices.SortStableFunc(snapshots, func(a, b Snapshot) int { return a.CreatedAt.Compare(b.CreatedAt) })
	return snapshots, nil
}

// Sweep removes orphaned .tmp directories, and snapshots and spares that are older
// than the given age, of a slug or of all. It never removes one that is being made,
// or that [Snapshots.Use] holds. It returns what it removed, also with an error.
func (s Snapshots) Sweep(ctx context.Context, slug string, olderThan time.Duration) (removed []Path, err error) {
	defer explainSnapshot(&err)
	if olderThan < 0 {
		return nil, failf(ErrInvalid, "the age must not be negative")
	}
	shelf, slugs, err := s.slugs(slug)
	if err != nil {
		return nil, err
	}
	removed = []Path{}
	for _, slug := range slugs {
		paths, failure := shelf.Sweep(ctx, slug, time.Now().Add(-olderThan), isBuildID)
		for _, path := range paths {
			removed = append(removed, Path(path))
		}
		err = errors.Join(err, failure)
	}
	return removed, err
}
