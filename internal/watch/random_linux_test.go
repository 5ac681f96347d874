package watch

import (
	"bufio"
	"flag"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/cairn-workspaces/cairn/internal/treetest"
)

var seeds = flag.Int("seeds", 12, "how many random histories to try")

// TestNarrowedScanEqualsFullScan runs as a user whom modes can shut out.
func TestNarrowedScanEqualsFullScan(t *testing.T) {
	if !inUserNamespace(t, 1000) {
		return
	}
	for seed := range *seeds {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			t.Parallel()
			e := &editor{random: rand.New(rand.NewPCG(uint64(seed), 0))}
			e.site = newSite(t, `mkdir -p a/b b/node_modules/a vendor/a; git init -q --template=
				git config core.excludesFile $PWD/../excludes; for d in . a a/b b b/node_modules/a vendor/a ../out; do echo $d | tee $d/f >$d/x.log; done`)
			t.Cleanup(func() { e.sh("chmod -R u+rwx ..") })
			for range 30 {
				for range 1 + e.random.IntN(4) {
					e.edit()
				}
				switch e.random.IntN(5) {
				case 0:
					e.abandon()
				case 1, 2:
					time.Sleep(21 * time.Millisecond) // or no file would be old enough for a stamp
					fallthrough
				default:
					e.turn()
				}
			}
			must(t, e.watcher.Polling())
		})
	}
}

// editor makes random changes. Many fail, as when a name is taken, and that is no matter.
type editor struct {
	*site
	random *rand.Rand
	mapped []byte
	unmap  func()
	sql    func(string)
}

func pick[T any](e *editor, choices ...T) T { return choices[e.random.IntN(len(choices))] }

// existing returns a path of one of those types in the tree or, now and then, beside it.
func (e *editor) existing(types ...fs.FileMode) string {
	return e.below(pick(e, ".", ".", ".", ".", "../out"), types...)
}

func (e *editor) below(top string, types ...fs.FileMode) string {
	paths := []string{top + "/" + pick(e, "a", "f")}
	_ = filepath.WalkDir(e.path(top), func(path string, entry fs.DirEntry, _ error) error {
		for _, wanted := range types {
			if relative, _ := filepath.Rel(e.root, path); entry.Type() == wanted && relative != top {
				paths = append(paths, relative)
			}
		}
		if entry.Name() == ".git" && entry.IsDir() {
			return fs.SkipDir
		}
		return nil
	})
	return pick(e, paths...)
}

func (e *editor) file() string { return e.existing(0) }
func (e *editor) any() string  { return e.existing(0, fs.ModeDir, fs.ModeSymlink) }

// dir returns a directory of the tree, which is not in a .git.
func (e *editor) dir() string {
	dir := pick(e, ".", e.below(".", fs.ModeDir), e.below(".", fs.ModeDir))
	if info, err := os.Lstat(e.path(dir)); err != nil || !info.IsDir() || filepath.Base(dir) == ".git" {
		return "."
	}
	return dir
}

func (e *editor) name() string {
	return pick(e, e.dir(), e.dir(), e.dir(), "../out") + "/" +
		pick(e, "a", "b", "f", "g", "x.log", ".env", "node_modules", "vendor", "__pycache__", "conda-meta", "db", "db-wal", "db-shm")
}

func (e *editor) do(verb string, change func(a, b string) error, a, b string) {
	if change(e.path(a), e.path(b)) == nil {
		e.steps = append(e.steps, verb+" "+a+" "+b)
	}
}

func (e *editor) write(name, content string, flags int) {
	e.do(fmt.Sprintf("write %q", content), func(path, _ string) error {
		file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|unix.O_NOFOLLOW|flags, 0o644)
		if err == nil {
			_, _ = file.WriteString(content)
			err = file.Close()
		}
		return err
	}, name, "")
}

func (e *editor) rules() string {
	var rules string
	for range e.random.IntN(3) {
		rules += pick(e, "*.log", "a", "/b", "f", "vendor", "!f", "!a", "a/*", "!__pycache__", "db") + "\n"
	}
	return rules
}

func (e *editor) edit() {
	text := fmt.Sprintln(e.random.IntN(1000))
	on := func(verb, name string, change func(path string) error) {
		e.do(verb, func(path, _ string) error { return change(path) }, name, "")
	}
	pick(e,
		func() { e.write(e.name(), text, os.O_TRUNC) },
		func() { e.write(e.name(), text, os.O_TRUNC) },
		func() { e.write(e.file(), text, pick(e, 0, os.O_APPEND, os.O_TRUNC)) },
		func() { on("truncate", e.file(), func(path string) error { return os.Truncate(path, 1) }) },
		func() { on("mkdir", e.name(), func(path string) error { return os.MkdirAll(path+"/a", 0o755) }) },
		func() { on("remove", e.any(), os.RemoveAll) },
		func() {
			on("touch", e.existing(0, fs.ModeDir), func(path string) error { return os.Chtimes(path, time.Time{}, time.Unix(e.random.Int64N(1e9), 0)) })
		},
		func() {
			mode := pick[fs.FileMode](e, 0, 0o400, 0o500, 0o700, 0o755, 0o755)
			on(fmt.Sprintf("chmod %o", mode), e.existing(0, fs.ModeDir), func(path string) error { return os.Chmod(path, mode) })
		},
		func() { e.do("rename", syscall.Rename, e.any(), pick(e, e.name(), e.name(), e.any())) },
		func() {
			e.do("swap", func(a, b string) error {
				return unix.Renameat2(unix.AT_FDCWD, a, unix.AT_FDCWD, b, unix.RENAME_EXCHANGE)
			}, e.any(), e.any())
		},
		func() {
			name := e.any()
			if on("remove", name, os.RemoveAll); pick(e, true, false) {
				e.write(name, text, 0)
			} else {
				on("symlink", name, func(path string) error { return os.Symlink("nowhere", path) })
			}
		},
		e.link,
		func() {
			e.write(e.dir()+"/"+pick(e, ".gitignore", ".gitignore", ".cairnignore"), e.rules(), os.O_TRUNC)
		},
		func() { e.write("../excludes", e.rules(), os.O_TRUNC) },
		func() {
			e.write(e.dir()+"/.gitattributes", pick(e, "", "f filter=lfs\n", "*.log filter=git-crypt\n"), os.O_TRUNC)
		},
		func() { e.write(e.dir()+"/pyvenv.cfg", text, 0) },
		e.git, e.git, e.writeMapped, e.writeDatabase,
	)()
}

// link stays within what a watcher promises: a scan comes by while the new name is
// there, and it is a full one unless that name is sure to be listed.
func (e *editor) link() {
	name := e.name()
	e.do("link", os.Link, e.file(), name)
	if e.known.Find(filepath.Clean(name)) != nil {
		return
	}
	taken := e.watcher.Take()
	listed := e.scan(taken.Narrow).Tree.Find(filepath.Clean(name)) != nil
	if e.watcher.Undo(taken); !listed {
		e.watcher.Distrust()
	}
	e.turn()
}

func (e *editor) git() {
	dir := e.dir()
	args := pick(e, "init -q --template=", "add .", "add -f .", "add -f f", "rm -rq --cached .", "rm -qf f", "commit -qm turn")
	git := treetest.Git{Dir: e.path(dir), Env: []string{"GIT_CEILING_DIRECTORIES=" + filepath.Dir(e.root)}}
	if _, _, err := git.Try("", strings.Fields("-c user.name=a -c user.email=a@example.com -c maintenance.auto=false "+args)...); err == nil {
		e.steps = append(e.steps, "git -C "+dir+" "+args)
	}
}

// writeMapped maps a file in one edit, and writes to it in later ones.
func (e *editor) writeMapped() {
	if e.mapped == nil {
		name := fmt.Sprint(e.dir(), "/mapped", len(e.steps))
		if e.write(name, "0", 0); unix.Access(e.path(name), unix.R_OK|unix.W_OK) == nil {
			e.rest()
			e.mapped, e.unmap = e.mapFile(name)
			e.steps = append(e.steps, "map "+name)
			e.turn()
		}
	} else {
		// A read into the mapping fails, where a store would crash, if the file was emptied.
		source, err := os.Open("/dev/zero")
		must(e.t, err)
		_, _ = source.Read(e.mapped)
		must(e.t, source.Close())
		e.steps = append(e.steps, "write through the mapping")
		e.turn()
		e.unmap()
		e.mapped = nil
	}
}

// writeDatabase keeps a database open for a few edits, so that its WAL stays.
func (e *editor) writeDatabase() {
	if e.sql == nil {
		name := e.dir() + "/db"
		cmd := exec.Command("sqlite3", e.path(name))
		input, err := cmd.StdinPipe()
		must(e.t, err)
		output, err := cmd.StdoutPipe()
		must(e.t, err)
		must(e.t, cmd.Start())
		end := sync.OnceFunc(func() { _, _ = input.Close(), cmd.Wait() })
		e.t.Cleanup(end)
		lines := bufio.NewScanner(output)
		e.sql = func(statement string) {
			e.steps = append(e.steps, "sqlite3 "+name+" "+statement)
			_, _ = fmt.Fprintf(input, "%s\n.print done\n", statement)
			for lines.Scan() {
				if lines.Text() == "done" {
					break
				}
			}
			if statement == ".quit" {
				end()
				e.sql = nil
			}
		}
		e.sql("PRAGMA synchronous=off; PRAGMA journal_mode=wal; CREATE TABLE t(x);")
		return
	}
	e.sql(pick(e, "INSERT INTO t VALUES (1);", "INSERT INTO t VALUES (2);", "PRAGMA wal_checkpoint(TRUNCATE);", ".quit"))
}
