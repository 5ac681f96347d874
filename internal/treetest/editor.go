package treetest

import (
	"fmt"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

// Private is in every file that an Editor writes where it must never be shown.
const Private = "PRIVATE"

// Editor changes directories at random, in the same way for the same seed.
//
// Source lies under src. Secrets, deps and *.log files hold Private. What is
// under data is ignored or not, as the last change of rules left it.
type Editor struct {
	t      testing.TB
	random *rand.Rand
	root   string
}

// NewEditor returns an Editor with that seed.
func NewEditor(t testing.TB, seed uint64) *Editor {
	return &Editor{t: t, random: rand.New(rand.NewPCG(seed, 1))}
}

// Edit makes one change of any kind below root.
func (e *Editor) Edit(root string) {
	e.t.Helper()
	if _, err := os.Lstat(filepath.Join(root, ".gitignore")); err != nil {
		e.root = root
		e.changeRules()
	}
	e.apply(root, e.writeText, e.writeText, e.appendLine, e.appendLine, e.writeLarge, e.overwrite, e.remove, e.rename, e.chmod,
		e.touch, e.symlink, e.hardLink, e.mkdir, e.writePrivate, e.writePrivate, e.writeData, e.changeRules)
}

// EditSource makes one change that git can see all of.
func (e *Editor) EditSource(root string) {
	e.t.Helper()
	e.apply(root, e.writeText, e.writeText, e.writeText, e.appendLine, e.appendLine, e.overwrite, e.remove, e.rename, e.chmod, e.symlink, e.mkdir)
}

func (e *Editor) apply(root string, edits ...func()) {
	e.root = root
	Pick(e.random, edits...)()
}

// freePath clears a place under src. Names are few, so that types often change,
// and sort differently with and without a slash after them.
func (e *Editor) freePath() string {
	file := filepath.Join(e.root, "src")
	for range 1 + e.random.IntN(3) {
		if info, err := os.Lstat(file); err == nil && !info.IsDir() {
			Must(e.t, os.Remove(file))
		}
		Must(e.t, os.MkdirAll(file, 0o755))
		file = filepath.Join(file, Pick(e.random, "a", "a.b", "a-b", "a0", "b", "[id] \"x\"", "名\n"))
	}
	Must(e.t, os.RemoveAll(file))
	return file
}

// existing calls do with one of the paths under src that have one of the types.
func (e *Editor) existing(do func(file string) error, types ...fs.FileMode) {
	var files []string
	top := filepath.Join(e.root, "src")
	_ = filepath.WalkDir(top, func(file string, entry fs.DirEntry, err error) error {
		for _, wanted := range types {
			if err == nil && file != top && entry.Type() == wanted {
				files = append(files, file)
			}
		}
		return nil
	})
	if files == nil {
		e.writeText()
		return
	}
	Must(e.t, do(Pick(e.random, files...)))
}

func (e *Editor) lines(count int) string {
	var text strings.Builder
	for range count {
		fmt.Fprintf(&text, "line %x\n", e.random.Uint64())
	}
	return text.String()
}

func (e *Editor) writeText() {
	Must(e.t, os.WriteFile(e.freePath(), []byte(e.lines(Pick(e.random, 0, 1, 5, 40))), 0o644))
}

// writeLarge makes a file of several chunks, perhaps with a hole at its end.
func (e *Editor) writeLarge() {
	file, content := e.freePath(), strings.Repeat(Noise(e.random.Uint64(), 10_000), 30)
	Must(e.t, os.WriteFile(file, []byte(content), 0o644))
	Must(e.t, os.Truncate(file, int64(len(content)+Pick(e.random, 0, 100_000))))
}

func (e *Editor) rewrite(change func(content []byte) []byte) {
	e.existing(func(file string) error {
		content, err := os.ReadFile(file)
		if err != nil {
			return err
		}
		return os.WriteFile(file, change(content), 0o644)
	}, 0)
}

func (e *Editor) appendLine() {
	e.rewrite(func(content []byte) []byte { return append(content, e.lines(1)...) })
}

// overwrite keeps the size.
func (e *Editor) overwrite() {
	e.rewrite(func(content []byte) []byte {
		copy(content[e.random.IntN(len(content)+1):], e.lines(1))
		return content
	})
}

func (e *Editor) remove() { e.existing(os.RemoveAll, 0, fs.ModeDir, fs.ModeSymlink) }

func (e *Editor) rename() {
	e.existing(func(file string) error {
		aside := filepath.Join(e.root, "moving")
		Must(e.t, os.Rename(file, aside))
		return os.Rename(aside, e.freePath())
	}, 0, fs.ModeDir, fs.ModeSymlink)
}

func (e *Editor) hardLink() {
	e.existing(func(file string) error {
		aside := filepath.Join(e.root, "moving")
		Must(e.t, os.Link(file, aside))
		return os.Rename(aside, e.freePath())
	}, 0)
}

func (e *Editor) chmod() {
	e.existing(func(file string) error {
		return os.Chmod(file, Pick[fs.FileMode](e.random, 0o600, 0o644, 0o755, 0o700))
	}, 0)
	e.existing(func(file string) error { return os.Chmod(file, Pick[fs.FileMode](e.random, 0o700, 0o755, 0o775)) }, fs.ModeDir)
}

func (e *Editor) touch() {
	e.existing(func(file string) error { return os.Chtimes(file, time.Time{}, time.Unix(e.random.Int64N(1e9), 123)) }, 0)
}

func (e *Editor) symlink() {
	Must(e.t, os.Symlink(Pick(e.random, "a", "../b", "/nonexistent/target"), e.freePath()))
}

func (e *Editor) mkdir() { Must(e.t, os.Mkdir(e.freePath(), 0o755)) }

func (e *Editor) writePrivate() {
	path := Pick(e.random, ".env", "keys/id_rsa", "run.log", "logs/old.log", "node_modules/a/index.js", "app/node_modules/b/index.js")
	Write(e.t, e.root, Files{path: Private + e.lines(2)})
}

func (e *Editor) writeData() {
	Write(e.t, e.root, Files{Pick(e.random, "data/a", "data/b/c"): e.lines(2)})
}

func (e *Editor) changeRules() {
	Write(e.t, e.root, Files{".gitignore": Pick(e.random, "*.log\n", "*.log\ndata/\n", "*.log\n/data/a\n")})
}
