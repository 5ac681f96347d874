package importer

import (
	"cmp"
	"errors"
	"io"
	"io/fs"
	"os"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/cairn-workspaces/cairn/internal/listing"
)

// unsafePath is why a path is not written.
type unsafePath string

func (u unsafePath) Error() string { return string(u) }

// stage is a directory that is filled with what nobody vouches for. Nothing is written
// outside it or through a symlink, wherever that leads.
type stage struct {
	path   string
	root   *os.Root
	dirs   map[string]bool // known to be directories, as are all above them
	buffer []byte
}

func newStage(path string) (*stage, error) {
	if err := os.Mkdir(path, 0o700); err != nil {
		return nil, err
	}
	root, err := os.OpenRoot(path)
	if err != nil {
		return nil, err
	}
	return &stage{path: path, root: root, dirs: map[string]bool{"": true}, buffer: make([]byte, 128<<10)}, nil
}

// cleanPath returns a name from a tarball or a bucket as a path of a listing. The top is empty.
func cleanPath(name string) (string, error) {
	const longestName = 255
	parts := slices.DeleteFunc(strings.Split(name, "/"), func(part string) bool { return part == "" || part == "." })
	switch {
	case strings.HasPrefix(name, "/") || slices.Contains(parts, ".."):
		return "", unsafePath("its path leads outside the project")
	case len(name) >= listing.MaxPath || len(parts) >= listing.MaxDepth || strings.ContainsRune(name, 0) ||
		slices.ContainsFunc(parts, func(part string) bool { return len(part) > longestName }):
		return "", unsafePath("no disk takes its name")
	}
	return strings.Join(parts, "/"), nil
}

// lstat returns what is at a path, or nil if that is nothing or lies beyond a symlink.
func (s *stage) lstat(path string) fs.FileInfo {
	if dir, _ := listing.Split(path); !s.isDir(dir) {
		return nil
	}
	info, _ := s.root.Lstat(path)
	return info
}

func (s *stage) isFile(path string) bool {
	info := s.lstat(path)
	return info != nil && info.Mode().IsRegular()
}

func (s *stage) isDir(path string) bool {
	if !s.dirs[path] {
		if info := s.lstat(path); info == nil || !info.IsDir() {
			return false
		}
		s.dirs[path] = true
	}
	return true
}

// changed forgets what was known, after a directory may have gone.
func (s *stage) changed() { s.dirs = map[string]bool{"": true} }

func (s *stage) makeDir(path string) error {
	if s.dirs[path] {
		return nil
	}
	above, _ := listing.Split(path)
	if err := s.makeDir(above); err != nil {
		return err
	}
	if err := s.root.Mkdir(path, 0o755); err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	} else if err != nil && !s.isDir(path) {
		return unsafePath("a file or a symlink is in the place of its directory")
	} else if err != nil && s.isFolded(path) {
		return errFolded
	}
	s.dirs[path] = true
	return nil
}

// put calls create for a path, in place of any file or symlink that is there.
func (s *stage) put(path string, create func() error) error {
	dir, _ := listing.Split(path)
	if err := s.makeDir(dir); err != nil {
		return err
	}
	if err := create(); !errors.Is(err, fs.ErrExist) {
		return err
	}
	if s.isDir(path) {
		return unsafePath("a directory is in its place")
	}
	if s.isFolded(path) {
		return errFolded
	}
	return cmp.Or(s.root.Remove(path), create())
}

const errFolded unsafePath = "this disk takes its name for another; import with CAIRN_HOME on a case-sensitive volume"

// isFolded reports whether a name that seems taken is so only because the disk folds it onto another.
func (s *stage) isFolded(path string) bool {
	dir, _ := listing.Split(path)
	found := false
	err := s.walk(dir, func(other string, _ fs.DirEntry) (bool, error) {
		found = found || other == path
		return false, nil
	})
	return err == nil && !found
}

// write makes a file, which its owner can always read.
func (s *stage) write(path string, mode fs.FileMode, mtime time.Time, content io.Reader) error {
	var file *os.File
	err := s.put(path, func() (err error) {
		file, err = s.root.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
		return err
	})
	if err != nil {
		return err
	}
	// Wrapped, as either side would otherwise copy by itself, with a new buffer each time.
	_, err = io.CopyBuffer(struct{ io.Writer }{file}, struct{ io.Reader }{content}, s.buffer)
	return cmp.Or(err, file.Chmod(mode.Perm()|0o400), file.Close(), s.root.Chtimes(path, mtime, mtime))
}

func (s *stage) symlink(path, target string) error {
	if target == "" || len(target) >= listing.MaxTarget || strings.ContainsRune(target, 0) {
		return unsafePath("no disk takes its target")
	}
	return s.put(path, func() error { return s.root.Symlink(target, path) })
}

func (s *stage) link(path, name string) error {
	target, err := cleanPath(name)
	if err != nil || !s.isFile(target) {
		return unsafePath("it is a hard link to no file of the project")
	}
	if target == path {
		return nil
	}
	return s.put(path, func() error { return s.root.Link(target, path) })
}

// walk visits what a directory holds, and goes into the directories for which visit says so.
func (s *stage) walk(dir string, visit func(path string, entry fs.DirEntry) (enter bool, _ error)) error {
	open, err := s.root.OpenFile(cmp.Or(dir, "."), os.O_RDONLY|syscall.O_DIRECTORY, 0)
	if err != nil {
		return err
	}
	entries, err := open.ReadDir(-1)
	_ = open.Close() // it was only read
	for i := 0; i < len(entries) && err == nil; i++ {
		path, enter := listing.Join(dir, entries[i].Name()), false
		if enter, err = visit(path, entries[i]); err == nil && enter && entries[i].IsDir() {
			err = s.walk(path, visit)
		}
	}
	return err
}
