package fsys

import "strings"

// Cursor opens directories below a root by path, one name at a time. It keeps
// the last path's handles, so that neighbours cost no call. It is for one
// goroutine at a time.
type Cursor struct {
	root Dir
	open []level
}

type level struct {
	path string
	dir  Dir
}

// NewCursor returns a Cursor that does not own root.
func NewCursor(root Dir) *Cursor { return &Cursor{root: root} }

// Dir returns the directory at a path. The handle is valid until the next call.
func (c *Cursor) Dir(path string) (Dir, error) {
	at := level{dir: c.root}
	for len(c.open) > 0 {
		last := c.open[len(c.open)-1]
		if strings.HasPrefix(path, last.path) && (len(path) == len(last.path) || path[len(last.path)] == '/') {
			at = last
			break
		}
		last.dir.Close()
		c.open = c.open[:len(c.open)-1]
	}
	for len(at.path) < len(path) {
		start := len(at.path)
		if start > 0 {
			start++
		}
		name, _, _ := strings.Cut(path[start:], "/")
		dir, err := at.dir.OpenDir(name)
		if err != nil {
			return dir, err
		}
		at = level{path: path[:start+len(name)], dir: dir}
		c.open = append(c.open, at)
	}
	return at.dir, nil
}

// Parent returns the directory that holds a path, and the path's name in it.
func (c *Cursor) Parent(path string) (Dir, string, error) {
	slash := strings.LastIndexByte(path, '/')
	dir, err := c.Dir(path[:max(slash, 0)])
	return dir, path[slash+1:], err
}

// Open opens the file at a path for reading.
func (c *Cursor) Open(path string) (File, error) {
	dir, name, err := c.Parent(path)
	if err != nil {
		return -1, err
	}
	return dir.Open(name)
}

// Close releases the handles. The cursor can be used again.
func (c *Cursor) Close() { _, _ = c.Dir("") }
