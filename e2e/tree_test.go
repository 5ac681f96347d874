package e2e

import (
	"crypto/sha256"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
)

// tree describes each path of a directory: its mode and, but for a directory,
// its mtime and content.
type tree map[string]string

func (m *machine) tree() tree {
	m.t.Helper()
	found := tree{}
	m.walk(m.dir, func(path string, info fs.FileInfo) {
		description := info.Mode().String()
		switch {
		case info.Mode().IsRegular():
			content, err := os.ReadFile(path)
			must(m.t, err)
			description += fmt.Sprintf(" %d %d %x", info.ModTime().UnixNano(), len(content), sha256.Sum256(content))
		case info.Mode()&fs.ModeSymlink != 0:
			target, err := os.Readlink(path)
			must(m.t, err)
			description += fmt.Sprintf(" %d %s", info.ModTime().UnixNano(), target)
		}
		found[strings.TrimPrefix(path, m.dir+"/")] = description
	})
	return found
}

// timeless returns the tree without its mtimes.
func (t tree) timeless() tree {
	plain := tree{}
	for path, description := range t {
		mode, rest, _ := strings.Cut(description, " ")
		_, content, _ := strings.Cut(rest, " ")
		plain[path] = mode + " " + content
	}
	return plain
}

func (m *machine) wantTree(want tree) {
	m.t.Helper()
	m.wantSame(m.tree(), want)
}

// wantContents is wantTree, whatever the mtimes are.
func (m *machine) wantContents(want tree) {
	m.t.Helper()
	m.wantSame(m.tree().timeless(), want.timeless())
}

func (m *machine) wantSame(got, want tree) {
	m.t.Helper()
	for path := range want {
		if got[path] != want[path] {
			m.t.Fatalf("%q is %q, want %q", path, got[path], want[path])
		}
	}
	for path := range got {
		if want[path] == "" {
			m.t.Fatalf("%q should not be there", path)
		}
	}
}

// walk visits everything below a directory.
func (w *world) walk(dir string, visit func(path string, info fs.FileInfo)) {
	w.t.Helper()
	must(w.t, filepath.Walk(dir, func(path string, info fs.FileInfo, err error) error {
		if err == nil && path != dir {
			visit(path, info)
		}
		return err
	}))
}

// bytesIn adds up the sizes of the files below the directories.
func (w *world) bytesIn(dirs ...string) (total int64) {
	w.t.Helper()
	for _, dir := range dirs {
		w.walk(dir, func(_ string, info fs.FileInfo) {
			if !info.IsDir() {
				total += info.Size()
			}
		})
	}
	return total
}

func (m *machine) write(name string, content []byte) {
	m.t.Helper()
	must(m.t, os.MkdirAll(filepath.Dir(m.path(name)), 0o755))
	must(m.t, os.WriteFile(m.path(name), content, 0o644))
}

func (m *machine) read(name string) []byte {
	m.t.Helper()
	content, err := os.ReadFile(m.path(name))
	must(m.t, err)
	return content
}

// noise returns bytes that do not compress, and are the same for the same seed.
func noise(seed, size int) []byte {
	content := make([]byte, size)
	_, _ = rand.NewChaCha8(sha256.Sum256(fmt.Append(nil, seed))).Read(content)
	return content
}
