// Package treetest is for tests that work on real directories: it records and
// compares trees, edits them at random, and runs stock git on them. It shares
// no code with the engine, so that it can be its oracle.
package treetest

import (
	"crypto/sha256"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
)

// Entry is what must come back of one path.
type Entry struct {
	Mode     fs.FileMode // type and permissions
	MTime    int64       // zero for a directory, whose time alone is never saved
	Content  string      // a file's Digest, or a symlink's target
	LinkedTo string      // the first name of the same file, if this is a later one
}

// Tree is a directory's entries, by slash-separated path.
type Tree map[string]Entry

// Digest is how an Entry names a file's content.
func Digest(content []byte) string { return fmt.Sprintf("%.8x", sha256.Sum256(content)) }

// Snapshot reads all that is below root.
func Snapshot(t testing.TB, root string) Tree {
	t.Helper()
	tree, firstNames := Tree{}, map[uint64]string{}
	Must(t, filepath.Walk(root, func(file string, info fs.FileInfo, err error) error {
		if err != nil || file == root {
			return err
		}
		path, entry := file[len(root)+1:], Entry{Mode: info.Mode()}
		switch info.Mode().Type() {
		case fs.ModeSymlink:
			entry.Mode, entry.MTime = fs.ModeSymlink, info.ModTime().UnixNano()
			entry.Content, err = os.Readlink(file)
		case 0:
			inode := info.Sys().(*syscall.Stat_t).Ino
			if entry.LinkedTo = firstNames[inode]; entry.LinkedTo == "" {
				firstNames[inode] = path
			}
			var content []byte
			content, err = os.ReadFile(file)
			entry.Content, entry.MTime = Digest(content), info.ModTime().UnixNano()
		}
		tree[path] = entry
		return err
	}))
	return tree
}

// Paths returns the tree's paths in byte order.
func (tree Tree) Paths() []string { return slices.Sorted(maps.Keys(tree)) }

// Contents returns the tree without its times and hard links.
func (tree Tree) Contents() Tree {
	plain := make(Tree, len(tree))
	for path, entry := range tree {
		plain[path] = Entry{Mode: entry.Mode, Content: entry.Content}
	}
	return plain
}

func (e Entry) String() string {
	return fmt.Sprintf("%v %d %q %q", e.Mode, e.MTime, e.Content, e.LinkedTo)
}

// String gives a line for each path.
func (tree Tree) String() string {
	var text strings.Builder
	for _, path := range tree.Paths() {
		fmt.Fprintf(&text, "%q %v\n", path, tree[path])
	}
	return text.String()
}

// Equal ends the test, naming each path that differs, unless the trees are equal.
func Equal(t testing.TB, what string, got, want Tree) {
	t.Helper()
	var differences []string
	for _, path := range slices.Compact(slices.Sorted(slices.Values(append(got.Paths(), want.Paths()...)))) {
		if got[path] != want[path] {
			differences = append(differences, fmt.Sprintf("%q\n\t got %v\n\twant %v", path, got[path], want[path]))
		}
	}
	if differences != nil {
		t.Fatalf("%s differs:\n%s", what, strings.Join(differences, "\n"))
	}
}

// Must ends the test on an error.
func Must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
