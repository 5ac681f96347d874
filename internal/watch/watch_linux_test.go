package watch

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/cairn-workspaces/cairn/internal/fsys"
	"github.com/cairn-workspaces/cairn/internal/gitview"
	"github.com/cairn-workspaces/cairn/internal/listing"
	"github.com/cairn-workspaces/cairn/internal/scan"
	"github.com/cairn-workspaces/cairn/internal/treetest"
)

var must = treetest.Must

func TestMain(m *testing.M) {
	treetest.Isolate()
	os.Exit(m.Run())
}

// site is a watched directory, and the listing that its scans have led to. Beside it
// is a directory called out.
type site struct {
	t         *testing.T
	root      string
	watcher   *Watcher
	known     *listing.Node
	threshold int64
	steps     []string
}

func newSite(t *testing.T, script string) *site {
	s := &site{t: t, root: treetest.Dir(t) + "/volume/root", known: listing.Empty(), threshold: gitview.DefaultThreshold}
	must(t, os.MkdirAll(s.root, 0o755))
	s.watcher = New(s.root, nil)
	t.Cleanup(s.watcher.Close)
	s.sh("mkdir ../out; " + script)
	s.rest()
	return s
}

func (s *site) path(name string) string { return filepath.Join(s.root, name) }

func (s *site) sh(script string) {
	s.t.Helper()
	s.steps = append(s.steps, script)
	cmd := exec.Command("sh", "-ec", script)
	cmd.Dir = s.root
	if output, err := cmd.CombinedOutput(); err != nil {
		s.t.Fatalf("%s: %v\n%s", script, err, output)
	}
}

func (s *site) start(narrow scan.Narrow) (_ *scan.Scanner, done func()) {
	s.t.Helper()
	root, err := fsys.OpenRoot(s.root)
	must(s.t, err)
	scanner, err := scan.Start(s.t.Context(), root, scan.Options{Root: s.root, Known: s.known, Threshold: s.threshold, Narrow: narrow})
	must(s.t, err)
	return scanner, root.Close
}

func (s *site) scan(narrow scan.Narrow) *scan.Result {
	s.t.Helper()
	scanner, done := s.start(narrow)
	defer done()
	found, err := scanner.Read(s.t.Context(), nil)
	must(s.t, err)
	return found
}

// turn scans as the watcher says, and fails unless a full scan finds the same.
func (s *site) turn() {
	s.t.Helper()
	s.steps = append(s.steps, "turn")
	taken := s.watcher.Take()
	narrowed, full := s.scan(taken.Narrow), s.scan(scan.Narrow{})
	for change := range listing.Diff(narrowed.Tree, full.Tree) {
		if change.Weight() > listing.Unseen || change.Old.MTime != change.New.MTime {
			s.t.Fatalf("%s is\n%+v\nand to a full scan\n%+v\nafter\n%s", change.Path, change.Old, change.New, strings.Join(s.steps, "\n"))
		}
	}
	if got, want := fmt.Sprint(narrowed.Skipped), fmt.Sprint(full.Skipped); got != want {
		s.t.Fatalf("skipped %s, and a full scan %s, after\n%s", got, want, strings.Join(s.steps, "\n"))
	}
	s.known = narrowed.Tree
	s.watcher.Done(taken, narrowed)
}

// rest lets all files grow old enough for their stamps, so that only an event can
// bring a scan back to them.
func (s *site) rest() {
	s.t.Helper()
	s.sh("sleep 0.025")
	s.turn()
	s.turn()
}

// abandon is a scan whose result is not kept.
func (s *site) abandon() {
	s.steps = append(s.steps, "abandon")
	taken := s.watcher.Take()
	_, done := s.start(taken.Narrow)
	done()
	s.watcher.Undo(taken)
}

// mapFile maps a file's first byte, and closes its descriptor.
func (s *site) mapFile(name string) (memory []byte, unmap func()) {
	file, err := os.OpenFile(s.path(name), os.O_RDWR, 0)
	must(s.t, err)
	memory, err = syscall.Mmap(int(file.Fd()), 0, 1, syscall.PROT_WRITE, syscall.MAP_SHARED)
	must(s.t, err)
	must(s.t, file.Close())
	unmap = sync.OnceFunc(func() { must(s.t, syscall.Munmap(memory)) })
	s.t.Cleanup(unmap)
	return memory, unmap
}

// inUserNamespace reports whether this is a process with limits of its own. If it is
// not, it runs the test in one. Only as user 0 is that process privileged.
func inUserNamespace(t *testing.T, user int) bool {
	const flag = "-test.timeout=4m59s"
	if os.Args[1] == flag {
		return true
	}
	t.Parallel()
	cmd := exec.CommandContext(t.Context(), os.Args[0], flag, "-test.v", "-test.parallel=8", "-test.run=^"+t.Name()+"$", fmt.Sprint("-seeds=", *seeds))
	cmd.SysProcAttr = &syscall.SysProcAttr{
		Cloneflags:  syscall.CLONE_NEWUSER,
		UidMappings: []syscall.SysProcIDMap{{ContainerID: user, HostID: os.Getuid(), Size: 1}},
		GidMappings: []syscall.SysProcIDMap{{ContainerID: user, HostID: os.Getgid(), Size: 1}},
	}
	if output, err := cmd.CombinedOutput(); err != nil || !strings.Contains(string(output), "--- PASS: "+t.Name()) {
		t.Fatalf("in a user namespace: %v\n%s", err, output)
	}
	return false
}

func TestChangesThatReachOtherPaths(t *testing.T) {
	t.Parallel()
	const database = "sqlite3 d/db 'CREATE TABLE t(x)'"
	for name, c := range map[string][2]string{ // what is there, and the change
		"a file becomes a database":  {"mkdir d; touch d/db d/db-shm d/db-wal", "sqlite3 ../out/db 'CREATE TABLE t(x)'; mv ../out/db d"},
		"a database goes":            {"mkdir d; " + database + "; touch d/db-shm d/db-journal", "rm d/db"},
		"an index outside the tree":  {"git init -q --separate-git-dir ../out/git d; echo f >d/.gitignore; touch d/f", "git -C d add -f f"},
		"an index that is scratch":   {"git init -q d; echo .git >.cairnignore; echo f >d/.gitignore; touch d/f", "git -C d add -f f"},
		"a nested excludes file":     {"git init -q d; git -C d config core.excludesFile $PWD/../out/rules; touch d/f", "echo f >../out/rules"},
		"a symlinked .cairnignore":   {"mkdir node_modules; touch node_modules/f ../out/rules; ln -s ../out/rules .cairnignore", "echo f >../out/rules"},
		"the same, further down":     {"mkdir d; touch d/f rules; ln -s ../rules d/.cairnignore", "echo f >rules"},
		"a repository above":         {"git init -q ..; mkdir d; touch d/f", "echo f >../.gitignore"},
		"a new link":                 {"mkdir d e; echo 1 >d/f", "ln d/f e/f; echo 2 >e/f"},
		"a link from outside":        {"mkdir d; echo 1 >../out/f; ln ../out/f d/f", "echo 2 >../out/f"},
		"a replaced root":            {"mkdir d; echo 1 >d/f", "cp -a ../root ../new; echo 2 >../new/d/f; mv ../root ../old; mv ../new ../root"},
		"a replaced parent":          {"mkdir d; echo 1 >d/f", "cd ../..; cp -a volume new; echo 2 >new/root/d/f; mv volume old; mv new volume"},
		"a directory that came back": {"mkdir -p d/e; echo 1 >d/e/f", "mv d ../out; echo 2 >../out/d/e/f; mv ../out/d ."},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newSite(t, c[0])
			s.sh(c[1])
			s.abandon()
			s.turn()
		})
	}
}

func TestARootThatComesBack(t *testing.T) {
	t.Parallel()
	s := newSite(t, "echo 1 >f; cd ../..; cp -a volume other; echo 2 >other/root/f")
	for range 2 {
		s.sh("cd ../..; mv volume old; mv other volume; mv old other")
		s.rest()
	}
}

func TestALinkThatIsReplacedAtOnce(t *testing.T) {
	t.Parallel()
	s := newSite(t, "echo 1 >f; echo 2 >a; ln a b")
	memory, unmap := s.mapFile("b") // which leaves it with no stamp
	memory[0]++
	s.turn()
	unmap()
	s.sh("ln -f f b; echo 3 >b")
	s.turn()
}

func TestANewThreshold(t *testing.T) {
	t.Parallel()
	s := newSite(t, "mkdir d; seq 1000 >d/f")
	s.threshold = 100
	s.turn()
}

func TestAMappingOutlivesAnotherWriter(t *testing.T) {
	t.Parallel()
	s := newSite(t, "echo 1 >f")
	s.watcher.mu.Lock() // so that the kernel merges the two opens
	memory, _ := s.mapFile("f")
	_, unmap := s.mapFile("f")
	unmap()
	s.watcher.mu.Unlock()
	s.turn()
	memory[0]++
	s.turn()
}

func TestTheLogOfADatabaseThatIsOverwritten(t *testing.T) {
	t.Parallel()
	s := newSite(t, "sqlite3 db 'CREATE TABLE t(x)'; echo log >db-wal")
	s.mapFile("db") // which keeps it busy for some rounds
	s.mapFile("db-wal")
	s.sh("echo other >db; : >db-wal; sleep 0.3")
	if s.turn(); s.known.Child("db-wal").Size != 0 {
		t.Fatal("the listing has the old log")
	}
}

func TestQueueOverflow(t *testing.T) {
	t.Parallel()
	s := newSite(t, "mkdir d; touch a b d/f")
	limit, err := os.ReadFile("/proc/sys/fs/inotify/max_queued_events")
	must(t, err)
	events, err := strconv.Atoi(strings.TrimSpace(string(limit)))
	must(t, err)
	s.watcher.mu.Lock()
	for i := range events + 1 {
		must(t, os.Chmod(s.path("ab"[i%2:][:1]), 0o644))
	}
	s.sh("echo 1 >d/f; mkdir e")
	s.watcher.mu.Unlock()
	s.abandon()
	s.rest()
	s.sh("touch e/f")
	s.wantVisits("", "e")
}

func TestRunningOutOfWatches(t *testing.T) {
	if !inUserNamespace(t, 0) {
		return
	}
	must(t, os.WriteFile("/proc/sys/user/max_inotify_watches", []byte("4"), 0)) // of this namespace alone
	s := newSite(t, "mkdir d; cd ../out; touch 1 2 3 4 5; ln 1 2 3 4 5 ../root/d")
	s.sh("for f in ../out/*; do echo more >$f; done")
	s.turn()
	must(t, s.watcher.Polling())
	s.sh("mkdir -p a/b/c/d; touch a/b/c/d/f")
	s.rest()
	s.sh("echo 1 >a/b/c/d/f")
	s.turn()
	if cause := s.watcher.Polling(); !strings.Contains(fmt.Sprint(cause), "max_user_watches") {
		t.Fatalf("the cause of polling is %v", cause)
	}
}

// visits notes the directories that a scan enters.
type visits struct {
	scan.Watch
	paths sync.Map
}

func (v *visits) Directory(dir fsys.Dir, path string) bool {
	v.paths.Store(path, true)
	return v.Watch.Directory(dir, path)
}

// wantVisits is a turn that may enter only those directories.
func (s *site) wantVisits(want ...string) {
	s.t.Helper()
	taken := s.watcher.Take()
	v := &visits{Watch: taken.Watch}
	taken.Watch = v
	found := s.scan(taken.Narrow)
	s.known = found.Tree
	s.watcher.Done(taken, found)
	for _, path := range want {
		v.paths.Delete(path)
	}
	for path := range v.paths.Range {
		s.t.Errorf("the scan entered %q", path)
	}
}

func TestATurnLooksOnlyAtWhatChanged(t *testing.T) {
	t.Parallel()
	s := newSite(t, `git init -q; git init -q lib; mkdir -p src/a src/b node_modules/p; echo '*.log' >.gitignore
		touch src/a/f src/b/f lib/f ../out/f; ln ../out/f node_modules/p; git add src; git -C lib add f`)
	s.wantVisits("")
	s.sh("cat src/b/f node_modules/p/f .gitignore; echo 1 >src/a/f; touch src/a/new")
	s.wantVisits("", "src", "src/a")
	s.rest()
	s.sh("echo 1 >../out/f")
	s.wantVisits("", "node_modules", "node_modules/p")
}
