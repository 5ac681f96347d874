package local

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/cairn-workspaces/cairn/internal/fsys"
)

// forgetAfter is how long a directory's state outlasts it. Its volume may only be unmounted.
const forgetAfter = 30 * 24 * time.Hour

// Due reports whether a store has gone that long without upkeep, and starts the time again if so.
func (h Home) Due(address string, every time.Duration) bool {
	mark := h.storeMark(address) + ".upkeep"
	info, err := os.Stat(mark)
	if err == nil && time.Since(info.ModTime()).Abs() < every {
		return false
	}
	_ = os.MkdirAll(filepath.Dir(mark), 0o700)
	return os.WriteFile(mark, []byte{'\n'}, 0o600) == nil && err == nil
}

// folders returns the folders of all directories.
func (h Home) folders() (folders []string) {
	dirs, _ := os.ReadDir(filepath.Join(string(h), "dirs"))
	for _, dir := range dirs {
		path := filepath.Join(string(h), "dirs", dir.Name())
		names, _ := os.ReadDir(path)
		for _, name := range names {
			if name.IsDir() {
				folders = append(folders, filepath.Join(path, name.Name()))
			}
		}
	}
	return folders
}

// CapCaches removes the oldest blocks from the caches of all directories, until they fit a size.
func (h Home) CapCaches(size int64) {
	type block struct {
		path string
		fs.FileInfo
	}
	var blocks []block
	for _, folder := range h.folders() {
		files, _ := os.ReadDir(filepath.Join(folder, "cache"))
		for _, file := range files {
			if info, err := file.Info(); err == nil {
				blocks = append(blocks, block{filepath.Join(folder, "cache", file.Name()), info})
			}
		}
	}
	slices.SortFunc(blocks, func(a, b block) int { return b.ModTime().Compare(a.ModTime()) })
	for _, b := range blocks {
		if b.Size() > size {
			_ = os.Remove(b.path)
		} else {
			size -= b.Size()
		}
	}
}

// Tidy drops the state of directories that have been gone for long, unless work waits in it.
func (h Home) Tidy(ctx context.Context) {
	for _, folder := range h.folders() {
		binding, known, _ := readBinding(filepath.Dir(folder))
		if _, missing := os.Stat(string(binding.Root)); !known || !errors.Is(missing, fs.ErrNotExist) {
			continue
		}
		unlock, err := fsys.Lock(ctx, filepath.Join(filepath.Dir(folder), "lock"), fsys.Try)
		if err != nil {
			continue
		}
		waiting, _ := os.ReadDir(filepath.Join(folder, "outbox"))
		if info, err := os.Stat(filepath.Join(folder, "state")); err == nil && len(waiting) == 0 && time.Since(info.ModTime()) > forgetAfter {
			_ = os.RemoveAll(folder)
		}
		unlock()
	}
}

// Leave makes a directory forget a workspace, if that is the one that it remembers.
func (h Home) Leave(ctx context.Context, b Binding) error {
	root := string(b.Root)
	if bound, _, err := h.Binding(root); err != nil || bound.Store != b.Store || bound.Workspace != b.Workspace {
		return err
	}
	unlock, err := h.Lock(ctx, root)
	if err != nil {
		return err
	}
	defer unlock()
	return errors.Join(h.Folder(b).Erase(), os.Remove(filepath.Join(h.dir(root), "binding")))
}

// Size returns the bytes of all local state.
func (h Home) Size() (bytes int64) {
	_ = filepath.WalkDir(string(h), func(_ string, file fs.DirEntry, err error) error {
		if err == nil && file.Type().IsRegular() {
			if info, err := file.Info(); err == nil {
				bytes += info.Size()
			}
		}
		return nil
	})
	return bytes
}
