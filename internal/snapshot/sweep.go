package snapshot

import (
	"context"
	"errors"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/cairn-workspaces/cairn/internal/fsys"
)

// Sweep removes a slug's orphans, and its snapshots and spares from before a time.
// It passes over any that is being made or is in use. It returns the paths that it
// removed, also when it fails on others. IsID tells which names are Cairn's to remove.
func (s Shelf) Sweep(ctx context.Context, slug string, before time.Time, isID func(string) bool) (removed []string, err error) {
	shown, err := s.Names(slug)
	kept, _ := names(s.books(slug, ""))
	var ids []string
	for _, name := range slices.Concat(shown, kept) {
		if id, _, _ := strings.Cut(name, "."); isID(id) {
			ids = append(ids, id)
		}
	}
	slices.Sort(ids)
	for _, id := range slices.Compact(ids) {
		// Taking a lock is slow on a shared volume, and each create sweeps.
		inOrder := slices.Contains(shown, id) && !slices.Contains(shown, id+tmpEnding) &&
			!slices.ContainsFunc(kept, func(name string) bool { return strings.HasPrefix(name, id+trashMark) })
		if !inOrder || !before.IsZero() {
			paths, failure := s.sweepOne(ctx, Key{slug, id}, before)
			removed, err = append(removed, paths...), errors.Join(err, failure)
		}
	}
	for _, name := range kept {
		path := s.books(slug, name)
		if info, failure := os.Lstat(path); failure == nil && name[0] == '_' && info.ModTime().Before(before) {
			// Out of the way first, or a maker could take a spare that is being deleted.
			key := Key{slug, "spare"}
			if err = errors.Join(err, s.toTrash(key, path), s.emptyTrash(ctx, key)); info.IsDir() {
				removed = append(removed, path)
			}
		}
	}
	return removed, err
}

func (s Shelf) sweepOne(ctx context.Context, key Key, before time.Time) (removed []string, err error) {
	for _, ending := range []string{makeEnding, useEnding} {
		unlock, err := s.lock(ctx, key, ending, fsys.Try)
		if errors.Is(err, fsys.ErrLocked) {
			return nil, nil
		}
		if err != nil {
			return nil, err
		}
		defer unlock()
	}
	tmp := s.Path(key) + tmpEnding
	if _, err := os.Lstat(tmp); err == nil {
		if err := s.toTrash(key, tmp); err != nil {
			return nil, err
		}
		removed = append(removed, tmp)
	}
	if description, err := s.Describe(key); err == nil && !description.Time.Before(before) || err != nil && !fsys.IsGone(err) {
		return removed, s.emptyTrash(ctx, key)
	}
	existed, err := s.release(ctx, key, false)
	if existed && err == nil {
		removed = append(removed, s.Path(key))
	}
	return removed, err
}
