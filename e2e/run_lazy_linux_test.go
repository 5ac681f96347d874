package e2e

import (
	"bytes"
	encoding "encoding/binary"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/cairn-workspaces/cairn/internal/store/s3test"
)

// begin starts a script, and ends it with the test.
func (m *machine) begin(script string) (cmd *exec.Cmd, output *bytes.Buffer) {
	m.t.Helper()
	cmd, output = m.shell(m.t.Context(), script), new(bytes.Buffer)
	cmd.Stdout, cmd.Stderr = output, output
	must(m.t, cmd.Start())
	return cmd, output
}

func (m *machine) awaitPlainFiles() {
	m.t.Helper()
	m.awaitDeps()
	eventually(m.t, "the mounts to end", func() bool { return len(m.mounts()) == 0 })
}

func TestLazyStartSeesEveryDependency(t *testing.T) {
	t.Parallel()
	a := newArriving(t)
	release := a.hold(a.slow)
	m := a.early()
	p := m.podCommand("--lazy", "--", "node_modules/left/sleep", "100").launch().ready()
	wantList(t, "mounts", m.mounts(), ".venv", "apps/a/node_modules", "node_modules")
	const survey = `find node_modules .venv apps/*/node_modules ! -type d -printf '%p %y %m %s %n %T@ %l\n' -o -printf '%p %m %T@\n' | sort
		find node_modules .venv apps -type f ! -path '*/slow/*' | sort | xargs sha256sum; apps/b/node_modules/left/tool 1; node_modules/.bin/tool 2
		test node_modules/@scope/right/index.js -ef node_modules/@scope/right/same.js; test ! -e node_modules/other`
	m.wantOutput(survey, a.origin.sh(survey))

	// Caches are written at once, as a dev server and Python do when they start.
	m.wantOutput(`cd node_modules; mkdir -p .vite/deps_temp .vite-temp ../.venv/lib/pkg/__pycache__; echo a >.vite/deps_temp/a; mv .vite/deps_temp .vite/deps
		echo b >.vite-temp/b; rm .vite-temp/b; echo c >../.venv/lib/pkg/__pycache__/c; chmod 600 .vite/deps/a; ls -A | grep vite; cat .vite/deps/a`, ".vite\n.vite-temp\na")
	wantEqual(t, "a turn with no change", m.checkpoint().Created, false)
	m.turns("echo two >f")
	m.change("undo")

	release()
	m.awaitDeps()
	wantList(t, "mounts", m.mounts())
	m.wantOutput("cat node_modules/.vite/deps/a .venv/lib/pkg/__pycache__/c; rm -r node_modules/.vite* .venv/lib/pkg/__pycache__", "a\nc")
	a.origin.restore()
	m.wantTree(a.origin.tree())
	wantEqual(t, "a turn after the arrival", m.checkpoint().Created, false)
	p.signal(syscall.SIGTERM)
	p.wantExit(128 + int(syscall.SIGTERM))
}

func TestWritesToAMountWaitAndAreSaved(t *testing.T) {
	t.Parallel()
	for _, script := range []string{
		"rm -rf node_modules",
		"rm -r node_modules/left; mkdir node_modules/left; echo 2 >node_modules/left/index.js",
		`cd node_modules/left; echo more >>index.js; chmod 600 blank; mv lib ../lib; ln index.js also; ln -s index.js link; truncate -s 10 large; touch -d 2001-01-01 tool; /bin/pwd -P`,
	} {
		a := newArriving(t)
		release := a.hold(a.slow)
		m := a.early()
		m.pod("--lazy")
		writer, output := m.begin(script)
		m.turns("echo two >f")
		m.wantOutput("cat .venv/lib/pkg/m1.py", "x = 1")
		release()
		if err := writer.Wait(); err != nil {
			t.Fatalf("%s: %v\n%s", script, err, output)
		}
		m.checkpoint()
		a.origin.sh("echo two >f; " + script)
		a.cold().wantContents(a.origin.tree())
		m.awaitPlainFiles()
		m.wantContents(a.origin.tree())
	}
}

func TestWhatIsHeldOutlivesTheMount(t *testing.T) {
	t.Parallel()
	a := newArriving(t)
	release := a.hold(a.slow)
	m := a.early()
	m.pod("--lazy")
	large, err := unix.Open(m.path("node_modules/left/large"), unix.O_RDONLY|unix.O_CLOEXEC, 0)
	must(t, err)
	file := os.NewFile(uintptr(large), "large")
	defer file.Close()
	mapped, err := unix.Mmap(large, 0, 3<<20, unix.PROT_READ, unix.MAP_SHARED)
	must(t, err)
	defer func() { must(t, unix.Munmap(mapped)) }()
	seen := m.watch("node_modules", "node_modules/left", "node_modules/@scope/right/index.js")
	worker, output := m.begin(`mkfifo ../go; cd .venv/lib; touch ../../../there; read x <../../../go; /bin/pwd -P; cat pkg/m7.py ../../f`)
	m.awaitFile("../there")

	release()
	m.awaitDeps()
	wantList(t, "mounts while a process works in one", m.mounts(), ".venv")
	m.sh("echo >../go")
	must(t, worker.Wait())
	wantEqual(t, "the worker", output.String(), m.path(".venv/lib")+"\nx = 7\none\n")
	m.awaitPlainFiles()

	for _, step := range [][2]string{
		{"echo more >>node_modules/left/index.js", "node_modules/left changed index.js"},
		{"echo x >node_modules/left/added", "node_modules/left made added"},
		{"rm node_modules/left/large", "node_modules/left removed large"},
		{"mkdir node_modules/new", "node_modules made new"},
		{"mv node_modules/empty node_modules/moved", "node_modules made moved"},
		{"echo more >>node_modules/@scope/right/index.js", "node_modules/@scope/right/index.js changed "},
		{"rm -r node_modules/left", "node_modules removed left"},
	} {
		m.sh(step[0])
		eventually(t, step[1], func() bool { return slices.Contains(seen(), step[1]) })
	}
	wantEqual(t, "the mapping", bytes.Equal(mapped, noise(1, 3<<20)), true)
	content, err := io.ReadAll(file)
	must(t, err)
	wantEqual(t, "the open file", bytes.Equal(content, noise(1, 3<<20)), true)
	m.wantOutput("ls node_modules", "@scope\nfixed\nmoved\nnew\nslow")
	m.wantRoundTrip()
}

// watch sets inotify watches, and returns what tells of their events so far.
func (m *machine) watch(paths ...string) (seen func() []string) {
	fd, err := unix.InotifyInit1(unix.IN_CLOEXEC | unix.IN_NONBLOCK)
	must(m.t, err)
	m.t.Cleanup(func() { _ = unix.Close(fd) })
	verbs := map[uint32]string{unix.IN_MODIFY: "changed", unix.IN_CREATE: "made", unix.IN_DELETE: "removed"}
	for _, path := range paths {
		_, err := unix.InotifyAddWatch(fd, m.path(path), unix.IN_MODIFY|unix.IN_CREATE|unix.IN_DELETE)
		must(m.t, err)
	}
	var all []string
	return func() []string {
		events := make([]byte, 64<<10)
		size, _ := unix.Read(fd, events)
		for events = events[:max(size, 0)]; len(events) > 0; {
			number := func(at int) uint32 { return encoding.NativeEndian.Uint32(events[at:]) }
			end := unix.SizeofInotifyEvent + number(12)
			all = append(all, fmt.Sprintf("%s %s %s", paths[number(0)-1], verbs[number(4)&^unix.IN_ISDIR], bytes.TrimRight(events[unix.SizeofInotifyEvent:end], "\x00")))
			events = events[end:]
		}
		return all
	}
}

func TestStoreFailureInAMountIsAWaitOrEIO(t *testing.T) {
	t.Parallel()
	a := newArriving(t)
	a.fail(outage, a.most, a.slow)
	m := a.early()
	p := m.pod("--lazy")
	reader, output := m.begin("exec cat node_modules/left/index.js")
	doomed, _ := m.begin("exec cat node_modules/slow/large")
	p.awaitLog("dependencies wait for the store")
	must(t, reader.Process.Signal(syscall.SIGWINCH))
	must(t, doomed.Process.Signal(syscall.SIGTERM))
	wantEqual(t, "a reader that waits can be ended", doomed.Wait() != nil, true)
	m.wantOutput("ls node_modules/slow", "large")
	m.turns("echo two >f")

	a.fail(missing, a.slow)
	must(t, reader.Wait())
	wantEqual(t, "what waited", output.String(), "left\n")
	m.fails("CORRUPT", "wait")
	_, err := os.ReadFile(m.path("node_modules/slow/large"))
	wantEqual(t, fmt.Sprint(err), errors.Is(err, syscall.EIO), true)
	err = os.Remove(m.path("node_modules/left/blank"))
	wantEqual(t, fmt.Sprint(err), errors.Is(err, syscall.EIO), true)

	a.proxy.Reset(nil)
	m.restore()
	m.awaitPlainFiles()
	a.origin.restore()
	m.wantTree(a.origin.tree())
}

func TestDeadMountIsClearedWithoutLocalState(t *testing.T) {
	t.Parallel()
	a := newArriving(t)
	release := a.hold(a.slow)
	m := a.early()
	m.pod("--lazy").kill()
	release()
	wantEqual(t, "dead mounts", len(m.mounts()), 3)
	must(t, os.RemoveAll(m.stateDir()))
	m.wrap("cairn wait", "--lazy").wantExit(exitDone)
	wantList(t, "mounts", m.mounts())
	m.wantTree(a.origin.tree())
	wantList(t, "rescued", m.status().Rescued)
}

func TestLazyStartWithoutPrivilege(t *testing.T) {
	t.Parallel()
	w := newUnprivilegedWorld(t)
	origin := w.machine("echo one >f; " + installed)
	origin.checkpoint()

	// It mounts through fusermount3 where that is installed, and restores in full elsewhere.
	m := w.early()
	p := m.wrap("node_modules/.bin/tool; mkdir node_modules/.vite; rmdir node_modules/.vite; cat .venv/lib/pkg/m1.py", "--lazy")
	p.wantExit(exitDone)
	wantEqual(t, "the output", p.stdout.String(), "tool\nx = 1\n")
	_, lacking := exec.LookPath("fusermount3")
	wantEqual(t, "it has said that it cannot", len(p.logged("cannot start lazily")) > 0, lacking != nil)
	wantList(t, "mounts", m.mounts())
	m.wantTree(origin.tree())

	m = w.early()
	p = m.podCommand("--lazy")
	p.cmd.Path, p.cmd.Args = "/usr/bin/setpriv", append([]string{"setpriv", "--no-new-privs"}, p.cmd.Args...) // so that nothing is setuid
	p.launch().ready().awaitLog("cannot start lazily, so dependencies are restored in full")
	wantList(t, "mounts", m.mounts())
	m.wantTree(origin.tree())
}

func TestLazyStartFetchesFirstWhatTheLastOneUsed(t *testing.T) {
	t.Parallel()
	a := newArriving(t, func(w *world) { w.encrypted() })
	var written atomic.Int64
	start := func(script string) {
		ran := make(chan struct{})
		a.proxy.Reset(func(r s3test.Request) s3test.Fault {
			if strings.Contains(r.Path, "/shop/hints/") && r.Method == http.MethodPut {
				written.Add(1)
			} else if slices.Contains(a.slow, r.Path) {
				<-ran
			}
			return s3test.Fault{}
		})
		m := a.early()
		p := m.pod("--lazy")
		func() {
			defer close(ran)
			m.sh(script)
		}()
		p.stop(exitDone)
	}
	start("cat apps/a/node_modules/own/*")
	start("cat apps/a/node_modules/own/* node_modules/left/index.js")
	wantEqual(t, "hints written", written.Load(), 1)
	start("cat node_modules/left/large")
	wantEqual(t, "hints written", written.Load(), 2)

	// The fill itself waits for the hint's files, so all that is asked for is theirs.
	asked := make(chan string, 100)
	a.proxy.Reset(func(r s3test.Request) s3test.Fault {
		if slices.Contains(a.most, r.Path) || slices.Contains(a.slow, r.Path) {
			asked <- r.Path
			<-t.Context().Done()
		}
		return s3test.Fault{}
	})
	m := a.early()
	m.pod("--lazy")
	wantEqual(t, "the first pack is the hint's", slices.Contains(a.most, <-asked), true)
	m.turns("echo two >f")
	for len(asked) > 0 {
		wantEqual(t, "the next pack is the hint's", slices.Contains(a.most, <-asked), true)
	}
}

func TestHintGoesThroughAServerAndMayBeAnything(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	s := w.serve(w.sqlite())
	origin := s.sandbox("echo one >f; " + installed)
	origin.checkpoint()
	const hint = "/api/store/%s?name=shop/hints/start"
	s.expect(s.token("write", workspaceName), http.StatusOK, fmt.Sprintf("PUT "+hint, "upload"), "no hint")
	junk := s.api(fmt.Sprintf("GET "+hint, "object"), nil).body
	eventually(t, "a start that opens a file before it arrives", func() bool {
		m := s.sandbox("")
		m.wrap("cat .venv/lib/pkg/m1.py", "--lazy").wantExit(exitDone)
		m.wantTree(origin.tree())
		return s.api(fmt.Sprintf("GET "+hint, "object"), nil).body != junk
	})
}
