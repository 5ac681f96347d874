package patch

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/cairn-workspaces/cairn/internal/treetest"
)

const (
	modePlain      = 0o100644
	modeExecutable = 0o100755
)

type blob struct {
	mode    uint32
	content string
}

func plain(content string) blob { return blob{modePlain, content} }

type tree map[string]blob

func (tr tree) side(path string) *Side {
	b, ok := tr[path]
	if !ok {
		return nil
	}
	data := []byte(b.content)
	return &Side{
		Path: path, Mode: b.mode, Size: int64(len(data)), Hash: sha256.Sum256(data), Binary: IsBinary(data), Lines: countLines(data),
		Load: func() ([]byte, error) { return data, nil },
	}
}

func changes(before, after tree) (files []File) {
	both := maps.Clone(before)
	maps.Copy(both, after)
	for _, path := range slices.Sorted(maps.Keys(both)) {
		if before[path] != after[path] {
			files = append(files, File{Old: before.side(path), New: after.side(path)})
		}
	}
	return files
}

var errLoaded = errors.New("content was loaded")

// unloadable makes every load fail, to show that none is needed.
func unloadable(files []File) []File {
	for _, f := range files {
		for _, s := range []*Side{f.Old, f.New} {
			if s != nil {
				s.Load = func() ([]byte, error) { return nil, errLoaded }
			}
		}
	}
	return files
}

func withRenames(t *testing.T, before, after tree) []File {
	t.Helper()
	files, err := FindRenames(changes(before, after), false)
	must(t, err)
	return files
}

func patchOf(t *testing.T, files []File) string {
	t.Helper()
	var out bytes.Buffer
	for _, f := range files {
		must(t, Write(&out, f))
	}
	return out.String()
}

func newRepo(t *testing.T) string {
	dir := t.TempDir()
	git(t, dir).Run("init", "-q", "--template=")
	return dir
}

// checkOut writes the tree into a new repository's working tree.
func (tr tree) checkOut(t *testing.T) string {
	dir := newRepo(t)
	for path, b := range tr {
		path = filepath.Join(dir, path)
		if b.mode == modeSymlink {
			must(t, os.MkdirAll(filepath.Dir(path), 0o755))
			must(t, os.Symlink(b.content, path))
			continue
		}
		treetest.WriteFile(t, path, b.content)
		must(t, os.Chmod(path, fs.FileMode(b.mode).Perm()))
	}
	return dir
}

func readTree(t *testing.T, dir string) tree {
	tr := tree{}
	must(t, filepath.Walk(dir, func(path string, info fs.FileInfo, err error) error {
		must(t, err)
		switch name := strings.TrimPrefix(path, dir+"/"); {
		case name == ".git":
			return filepath.SkipDir
		case info.Mode()&fs.ModeSymlink != 0:
			target, err := os.Readlink(path)
			must(t, err)
			tr[name] = blob{modeSymlink, target}
		case info.Mode().IsRegular():
			data, err := os.ReadFile(path)
			must(t, err)
			if tr[name] = plain(string(data)); info.Mode()&0o100 != 0 {
				tr[name] = blob{modeExecutable, string(data)}
			}
		}
		return nil
	}))
	return tr
}

// commitBoth stores the trees as the branches "before" and "after". They never
// touch the disk, so they may have names that it can't hold.
func commitBoth(t *testing.T, before, after tree) string {
	var stream strings.Builder
	for branch, tr := range map[string]tree{"before": before, "after": after} {
		fmt.Fprintf(&stream, "commit refs/heads/%s\ncommitter a <a@example.com> 0 +0000\ndata 0\n", branch)
		for path, b := range tr {
			fmt.Fprintf(&stream, "M %o inline %s\ndata %d\n%s\n", b.mode, quotePath(path), len(b.content), b.content)
		}
	}
	dir := newRepo(t)
	git(t, dir).Feed(stream.String(), "fast-import", "--quiet")
	return dir
}

func numbered(prefix string, n int) string {
	var b strings.Builder
	for i := range n {
		fmt.Fprintf(&b, "%s %d\n", prefix, i)
	}
	return b.String()
}

func randomLines(r *rand.Rand, n int) []string {
	lines := make([]string, n)
	for i := range lines {
		lines[i] = fmt.Sprintf("%s%d\n", treetest.Pick(r, "func f", "\tcall ", "\tx = "), r.IntN(1000))
		if r.IntN(4) == 0 {
			lines[i] = treetest.Pick(r, "\n", "}\n", "\t}\n", "crlf\r\n", "-- a\n", "++ b\n", "\\ x\n", "\xff \n")
		}
	}
	return lines
}

func randomBlob(r *rand.Rand) blob {
	text := strings.Join(randomLines(r, treetest.Pick(r, 0, 1, 5, 40, 200)), "")
	switch r.IntN(8) {
	case 0:
		return blob{modeSymlink, treetest.Pick(r, "target", "../up", "/with space")}
	case 1:
		text = "\x00" + text
	case 2:
		text += "unterminated"
	}
	return blob{treetest.Pick[uint32](r, modePlain, modePlain, modeExecutable), text}
}

func edited(r *rand.Rand, b blob) blob {
	if b.mode == modeSymlink {
		return blob{modeSymlink, b.content + "2"}
	}
	lines := slices.Collect(strings.Lines(b.content))
	for range 1 + r.IntN(5) {
		at := r.IntN(len(lines) + 1)
		lines = slices.Replace(lines, at, min(len(lines), at+r.IntN(4)), randomLines(r, r.IntN(4))...)
	}
	return blob{b.mode, strings.Join(lines, "")}
}

func randomTrees(r *rand.Rand) (before, after tree) {
	before, after = tree{}, tree{}
	name := func(i int) string {
		return fmt.Sprint(treetest.Pick(r, "", "d/", "a b/c/"), treetest.Pick(r, "f", "f", "with space ", `"q"`, "new\nline", "日本", `b\s`, "-", "t\t"), i, treetest.Pick(r, "", "", " "))
	}
	for i := range 40 {
		path, b := name(i), randomBlob(r)
		before[path] = b
		switch r.IntN(10) {
		case 0: // deleted
		case 1:
			after[path], after[name(100+i)] = b, randomBlob(r)
		case 2:
			after[name(100+i)] = b
		case 3:
			after[name(100+i)] = edited(r, b)
		case 4:
			after[path] = randomBlob(r)
		case 5:
			if b.mode != modeSymlink {
				b.mode ^= 0o111
			}
			after[treetest.Pick(r, path, name(100+i))] = b
		default:
			after[path] = edited(r, b)
		}
	}
	return before, after
}
