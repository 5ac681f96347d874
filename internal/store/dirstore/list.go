package dirstore

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path"
	"slices"

	"github.com/cairn-workspaces/cairn/internal/store"
)

// List implements store.Store.
func (s *Store) List(ctx context.Context, dir, after string, limit int) ([]store.Object, error) {
	err := ctx.Err()
	if dir != "" {
		err = admit(ctx, dir)
	}
	if err != nil {
		return nil, s.fail("list", dir, err)
	}
	names, err := s.namesIn(dir)
	if err != nil {
		return nil, s.fail("list", dir, err)
	}
	names = slices.DeleteFunc(names, func(name string) bool { return name <= after })
	slices.Sort(names)

	var objects []store.Object
	for _, name := range names {
		info, err := s.statObject(path.Join(dir, name))
		if err != nil {
			return nil, s.fail("list", dir, err)
		}
		if info == nil || !info.Mode().IsRegular() {
			continue
		}
		if objects = append(objects, store.Object{Name: name, Size: info.Size(), Modified: info.ModTime()}); len(objects) == limit {
			break
		}
	}
	return objects, nil
}

// Roots implements store.Store.
func (s *Store) Roots(ctx context.Context) ([]string, error) {
	if err := ctx.Err(); err != nil {
		return nil, s.fail("list", "", err)
	}
	names, err := s.namesIn("")
	if err != nil {
		return nil, s.fail("list", "", err)
	}
	slices.Sort(names)

	var roots []string
	for _, name := range names {
		// At the top of a volume, lost+found is there and unreadable.
		if name == tempDir || name == "lost+found" {
			continue
		}
		used, err := s.holdsObject(name)
		if err != nil {
			return nil, s.fail("list", name, err)
		}
		if used {
			roots = append(roots, name)
		}
	}
	return roots, nil
}

// holdsObject reports whether there is an object at any depth below dir. A
// killed writer can leave a directory with none.
func (s *Store) holdsObject(dir string) (bool, error) {
	names, err := s.namesIn(dir)
	if err != nil {
		return false, err
	}
	for _, name := range names {
		name = path.Join(dir, name)
		info, err := s.statObject(name)
		if err != nil {
			return false, err
		}
		if info == nil {
			continue
		}
		if !info.IsDir() {
			return true, nil
		}
		if used, err := s.holdsObject(name); used || err != nil {
			return used, err
		}
	}
	return false, nil
}

// namesIn returns the unsorted names in dir, and none if it is no directory.
func (s *Store) namesIn(dir string) ([]string, error) {
	d, err := s.open(dir)
	if errors.Is(err, store.ErrNotFound) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	defer d.Close()
	names, err := d.Readdirnames(0)
	if isMissing(err) {
		return nil, s.checkRoot()
	}
	return names, err
}

// statObject returns nil for a name that was deleted since it was listed.
func (s *Store) statObject(name string) (fs.FileInfo, error) {
	info, err := os.Stat(s.path(name))
	if isMissing(err) {
		return nil, nil
	}
	return info, err
}
