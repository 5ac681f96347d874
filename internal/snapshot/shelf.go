// Package snapshot freezes a directory for a build while an agent goes on writing.
//
// A shelf is the directory that holds the snapshots:
//
//	SLUG/ID                  a snapshot, which is whole if it is there at all
//	SLUG/ID.tmp              one being made, or left by a maker that died
//	.cairn/SLUG/ID.json      its description, and ID.tree its listing
//	.cairn/SLUG/ID.make      locked while it is made or released, ID.use while a build runs
//	.cairn/SLUG/ID.trash-*   what is being deleted
//	.cairn/SLUG/_seen-*      the source's stat cache and the mtimes given, for each choice of classes
//	.cairn/SLUG/_spare-*     a released tree, and its listing, for the next to start from
//
// Nothing under .cairn is needed for a snapshot to be right.
package snapshot

import (
	"context"
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/cairn-workspaces/cairn/internal/fsys"
	"github.com/cairn-workspaces/cairn/internal/wire"
)

const (
	booksDir  = ".cairn"
	tmpEnding = ".tmp"

	descriptionEnding = ".json"
	treeEnding        = ".tree"
	makeEnding        = ".make"
	useEnding         = ".use"
	trashMark         = ".trash-"
	seenPrefix        = "_seen-"
	sparePrefix       = "_spare-"

	// worthKeeping is the number of files from which a released tree becomes the spare.
	worthKeeping = 1000
)

// Shelf is the absolute path of the directory that holds the snapshots.
type Shelf string

// Key names a snapshot. The caller has checked both parts.
type Key struct {
	Slug, ID string
}

// Description is what is known of a snapshot.
type Description struct {
	Digest     string    `json:"digest"`
	Shape      string    `json:"shape"`
	Files      int       `json:"files"`
	Bytes      int64     `json:"bytes"`
	Time       time.Time `json:"time"`
	Checkpoint uint64    `json:"checkpoint,omitempty"`
	Commit     string    `json:"commit,omitempty"`
	// LeftOut is the topmost paths that it lacks, up to maxNotes of LeftOutCount.
	LeftOut      []Note `json:"left_out,omitempty"`
	LeftOutCount int    `json:"left_out_count,omitempty"`
	// Busy paths are not source, and were being written while they were copied.
	Busy     []wire.Path `json:"busy,omitempty"`
	Warnings []string    `json:"warnings,omitempty"`
}

// Note is a path, and why it is listed.
type Note struct {
	Path   wire.Path `json:"path"`
	Reason string    `json:"reason"`
}

// Path returns where a snapshot is.
func (s Shelf) Path(key Key) string { return filepath.Join(string(s), key.Slug, key.ID) }

func (s Shelf) books(slug, name string) string { return filepath.Join(string(s), booksDir, slug, name) }

func (s Shelf) lock(ctx context.Context, key Key, ending string, mode fsys.LockMode) (unlock func(), err error) {
	if err := os.MkdirAll(string(s), 0o777); err != nil {
		return nil, err
	}
	// A spare may hold private files.
	if err := os.MkdirAll(s.books(key.Slug, ""), 0o700); err != nil {
		return nil, err
	}
	return fsys.Lock(ctx, s.books(key.Slug, key.ID+ending), mode)
}

// Use keeps Sweep away from a snapshot until unlock is called.
func (s Shelf) Use(ctx context.Context, key Key) (unlock func(), err error) {
	return s.lock(ctx, key, useEnding, fsys.Wait)
}

// Describe returns what is known of a snapshot, or fs.ErrNotExist. Its age is that
// of its directory, if that is older.
func (s Shelf) Describe(key Key) (Description, error) {
	var description Description
	info, err := os.Lstat(s.Path(key))
	if err != nil {
		return description, err
	}
	if !info.IsDir() {
		return description, &fs.PathError{Op: "read", Path: s.Path(key), Err: errors.New("it is not a directory, so no snapshot; move it away")}
	}
	if data, err := os.ReadFile(s.books(key.Slug, key.ID+descriptionEnding)); err != nil || json.Unmarshal(data, &description) != nil {
		description = Description{}
	}
	if description.Time.IsZero() || info.ModTime().Before(description.Time.Add(-time.Minute)) {
		description.Time = info.ModTime().UTC()
	}
	return description, nil
}

// names returns what a directory holds. One that is missing holds nothing.
func names(dir string) ([]string, error) {
	entries, err := os.ReadDir(dir)
	if fsys.IsGone(err) {
		return nil, nil
	}
	list := make([]string, len(entries))
	for i, entry := range entries {
		list[i] = entry.Name()
	}
	return list, err
}

// Slugs returns the names of the directories on the shelf.
func (s Shelf) Slugs() ([]string, error) {
	shown, err := names(string(s))
	kept, _ := names(filepath.Join(string(s), booksDir))
	return slices.Compact(slices.Sorted(slices.Values(append(shown, kept...)))), err
}

// Names returns what a slug's directory holds: ids, and perhaps other things.
func (s Shelf) Names(slug string) ([]string, error) { return names(filepath.Join(string(s), slug)) }

// Release deletes a snapshot, and reports whether there was one. With spare, a large
// one is kept out of sight for the next snapshot to start from.
func (s Shelf) Release(ctx context.Context, key Key, spare bool) (existed bool, err error) {
	if _, err := os.Lstat(filepath.Join(string(s), key.Slug)); errors.Is(err, fs.ErrNotExist) {
		return false, nil
	}
	unlock, err := s.lock(ctx, key, makeEnding, fsys.Wait)
	if err != nil {
		return false, err
	}
	defer unlock()
	return s.release(ctx, key, spare)
}

func (s Shelf) release(ctx context.Context, key Key, spare bool) (existed bool, err error) {
	description, err := s.Describe(key)
	if existed = err == nil; err != nil && !errors.Is(err, fs.ErrNotExist) {
		return false, err
	}
	kept := spare && description.Files >= worthKeeping && s.keepAsSpare(key, description.Shape)
	if existed && !kept {
		if err := s.toTrash(key, s.Path(key)); err != nil {
			return true, err
		}
	}
	for _, ending := range []string{descriptionEnding, treeEnding} {
		_ = os.Remove(s.books(key.Slug, key.ID+ending)) // the next snapshot of this id replaces them
	}
	return existed, s.emptyTrash(ctx, key)
}

// toTrash takes a tree out of sight in one step, so that no half of it is ever seen.
func (s Shelf) toTrash(key Key, path string) error {
	if err := moveDir(path, s.books(key.Slug, key.ID+trashMark+wire.NewID().String())); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

// moveDir renames a directory into another, which takes the right to write it.
func moveDir(from, to string) error {
	if info, err := os.Lstat(from); err == nil && info.IsDir() && info.Mode()&0o700 != 0o700 {
		_ = os.Chmod(from, info.Mode()|0o700) // if that fails, so does the rename
	}
	return os.Rename(from, to)
}

func (s Shelf) emptyTrash(ctx context.Context, key Key) error {
	kept, err := names(s.books(key.Slug, ""))
	for _, name := range kept {
		if strings.HasPrefix(name, key.ID+trashMark) {
			err = errors.Join(err, fsys.RemoveTree(ctx, s.books(key.Slug, name)))
		}
	}
	return err
}

// keepAsSpare makes a snapshot the spare of its shape, unless there is one.
func (s Shelf) keepAsSpare(key Key, shape string) bool {
	spare := s.books(key.Slug, sparePrefix+shape)
	if _, err := os.Lstat(s.books(key.Slug, key.ID+treeEnding)); err != nil || moveDir(s.Path(key), spare) != nil {
		return false
	}
	// A listing that is another tree's only makes every file look changed.
	_ = os.Rename(s.books(key.Slug, key.ID+treeEnding), spare+treeEnding)
	_ = os.Chtimes(spare, time.Time{}, time.Now())
	return true
}
