package e2e

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/cairn-workspaces/cairn/internal/store/s3test"
)

// installed is deps of every shape: a monorepo's, and a virtualenv.
const installed = `
mkdir -p node_modules/.bin node_modules/left/lib node_modules/@scope/right node_modules/empty node_modules/fixed apps/a/node_modules/own apps/b/node_modules .venv/lib/pkg
echo '{"version":"1"}' >node_modules/left/package.json; echo left >node_modules/left/index.js; echo old >node_modules/left/lib/old.js
echo right >node_modules/@scope/right/index.js; ln node_modules/@scope/right/index.js node_modules/@scope/right/same.js; : >node_modules/left/blank
printf '#!/bin/sh\necho tool "$@"\n' >node_modules/left/tool; chmod 755 node_modules/left/tool; ln -s ../left/tool node_modules/.bin/tool
cp /bin/sleep node_modules/left/sleep; truncate -s 3M node_modules/left/sparse; echo end >>node_modules/left/sparse
echo fixed >node_modules/fixed/f; chmod 555 node_modules/fixed
for i in $(seq 120); do echo own $i >apps/a/node_modules/own/$i; echo "x = $i" >.venv/lib/pkg/m$i.py; done
ln -s ../../../node_modules/left apps/b/node_modules/left; echo home = /usr >.venv/pyvenv.cfg
`

// arriving is a workspace whose deps a test can hold back. Checkpoint 1 has no deps, 2
// has most, and 3 adds node_modules/slow, which lies in packs of its own.
type arriving struct {
	*world
	origin     *machine
	proxy      *s3test.Proxy
	most, slow []string // the packs
}

func newArriving(t *testing.T, setUp ...func(*world)) *arriving {
	t.Helper()
	w, proxy := newS3World(t)
	for _, change := range setUp {
		change(w)
	}
	a := &arriving{world: w, proxy: proxy}
	a.origin = w.machine(`mkdir -p apps/a apps/b; echo a >apps/a/main.js; echo b >apps/b/main.js; echo one >f; echo node_modules >.gitignore; echo KEY=1 >.env`)
	a.origin.checkpoint()
	a.origin.sh(installed)
	a.origin.write("node_modules/left/large", noise(1, 3<<20))
	a.most = a.packsOfCheckpoint()
	a.origin.sh("mkdir node_modules/slow")
	a.origin.write("node_modules/slow/large", noise(2, 2<<20))
	a.slow = a.packsOfCheckpoint()
	return a
}

func (a *arriving) packsOfCheckpoint() (packs []string) {
	var mu sync.Mutex
	a.proxy.Reset(func(r s3test.Request) s3test.Fault {
		mu.Lock()
		defer mu.Unlock()
		if strings.Contains(r.Path, "/packs/") {
			packs = append(packs, r.Path)
		}
		return s3test.Fault{}
	})
	a.origin.checkpoint()
	a.proxy.Reset(nil)
	wantEqual(a.t, "the checkpoint made a pack", len(packs) > 0, true)
	return packs
}

// hold keeps back reads of some packs.
func (a *arriving) hold(packs ...[]string) (release func()) {
	released := make(chan struct{})
	a.proxy.Reset(func(r s3test.Request) s3test.Fault {
		if slices.Contains(slices.Concat(packs...), r.Path) {
			select {
			case <-released:
			case <-a.t.Context().Done():
			}
		}
		return s3test.Fault{}
	})
	return func() { close(released) }
}

func (a *arriving) fail(fault s3test.Fault, packs ...[]string) {
	a.proxy.Reset(onPacks(fault, packs...))
}

func onPacks(fault s3test.Fault, packs ...[]string) s3test.Hook {
	return func(r s3test.Request) s3test.Fault {
		if slices.Contains(slices.Concat(packs...), r.Path) {
			return fault
		}
		return s3test.Fault{}
	}
}

var (
	outage  = s3test.Fault{Status: http.StatusServiceUnavailable}
	missing = s3test.Fault{Status: http.StatusNotFound, Code: "NoSuchKey"}
)

type arrival struct {
	Awaited []string `json:"awaited"`
	Mounted bool     `json:"mounted"`
	Cause   string   `json:"cause"`
	Failed  bool     `json:"failed"`
}

func (m *machine) arrival() arrival {
	m.t.Helper()
	deps := answer[struct{ Deps arrival }](m.start("status"), exitDone).Deps
	slices.Sort(deps.Awaited)
	return deps
}

func (m *machine) awaitDeps() {
	m.t.Helper()
	answer[struct{}](m.start("wait"), exitDone)
}

func TestReadyWithSourceSavesWhileDepsFollow(t *testing.T) {
	t.Parallel()
	a := newArriving(t)
	release := a.hold(a.most, a.slow)
	m := a.machine("")
	p := m.pod("--ready", "source")
	m.wantOutput("cat f .env; ls -d node_modules .venv 2>/dev/null || echo none", "one\nKEY=1\nnone")
	wantList(t, "awaited", m.arrival().Awaited, ".venv", "apps/a/node_modules", "apps/b/node_modules", "node_modules")
	wantEqual(t, "the metric", p.metric("deps_awaited"), 1)
	wantContains(t, m.fails("INTERRUPTED", "wait", "--timeout", "50ms"), "not arrived in time")
	wantEqual(t, "a wait that runs out", p.call("GET /agent/wait?timeout=10ms", "").status, http.StatusServiceUnavailable)
	wantEqual(t, "a wait without a unit", p.call("GET /agent/wait?timeout=10", "").status, http.StatusBadRequest)
	wantEqual(t, "a turn with no change", m.checkpoint().Created, false)
	m.wantOutput("git init -q; git status --short; rm -rf .git", "?? .env\n?? .gitignore\n?? apps/\n?? f")

	// A turn, a rollback of source, a snapshot of source and a take-in all leave deps be.
	m.turns("echo two >f")
	m.change("undo")
	m.in(m.snapshot("source").Path).wantOutput("cat f; ls", "one\napps\nf")
	a.origin.restore()
	a.origin.turns("echo other >g")
	m.turns("echo mine >h")
	m.wantOutput("cat g", "other")
	a.origin.restore()
	a.origin.wantOutput("cat h node_modules/left/index.js", "mine\nleft")

	withDeps := m.startSnapshot("create", "app", "whole", "--with", "deps")
	release()
	replied[struct{}](t, p.call("GET /agent/wait", ""), http.StatusOK)
	m.wantTree(a.origin.tree())
	m.in(answer[snapshot](withDeps, exitDone).Path).wantOutput("cat node_modules/left/index.js", "left")
	m.wantOutput("stat -c %h node_modules/@scope/right/same.js", "2")
	after := m.checkpoint()
	wantEqual(t, "a turn after the arrival", fmt.Sprint(after.Created, after.FilesRead < 10), "false true")
	wantList(t, "awaited", m.arrival().Awaited)
	p.stop(exitDone)
	m.awaitDeps()
}

func TestWhatTheAgentInstallsMeanwhileStays(t *testing.T) {
	t.Parallel()
	a := newArriving(t)
	release := a.hold(a.slow)
	m := a.machine("")
	m.pod("--ready", "source")
	const install = `mkdir -p node_modules/left node_modules/new node_modules/@scope/right
		echo '{"version":"22"}' >node_modules/left/package.json; echo new >node_modules/new/index.js; echo patched >node_modules/@scope/right/same.js
		rm -rf apps/b .venv; echo mine >.venv`
	m.turns(install, "echo x >node_modules/passing", "rm node_modules/passing")
	a.origin.sh("rm -r node_modules/left node_modules/@scope/right/same.js; " + install)
	release()
	m.awaitDeps()
	m.wantContents(a.origin.tree())
	a.cold().wantContents(a.origin.tree()) // as it was saved before they arrived
	m.wantRoundTrip()
}

func TestDepsFollowADirectoryThatIsRenamed(t *testing.T) {
	t.Parallel()
	for _, flag := range earlyStarts {
		a := newArriving(t)
		release := a.hold(a.slow)
		m := a.early()
		m.pod(flag)
		m.sh("mv apps/a apps/c")
		turn := m.start("checkpoint")
		release()
		answer[checkpoint](turn, exitDone)
		a.origin.sh("mv apps/a apps/c")
		a.cold().wantTree(a.origin.tree())
		m.awaitDeps()
		m.wantTree(a.origin.tree())
	}
}

func TestRollbackOfDepsWaitsForThem(t *testing.T) {
	t.Parallel()
	for _, flag := range earlyStarts {
		a := newArriving(t)
		release := a.hold(a.slow)
		m := a.early()
		m.pod(flag)
		rollback := m.start("rollback", "2")
		release()
		answer[changed](rollback, exitDone)
		a.origin.sh("rm -r node_modules/slow")
		m.wantTree(a.origin.tree())
		m.wantRoundTrip()
	}
}

func TestFillOutlastsAClean(t *testing.T) {
	t.Parallel()
	a := newArriving(t)
	release := a.hold(a.slow)
	m := a.machine("")
	m.pod("--ready", "source")
	m.sh("until test -e .cairn-new-deps/*/*/left/index.js; do sleep 0.01; done; mv .cairn-new-deps ../cleaned; rm -rf ../cleaned || true")
	release()
	m.awaitDeps()
	m.wantTree(a.origin.tree())
}

func TestEmptiedDirectoryIsNotSavedDuringTheFill(t *testing.T) {
	t.Parallel()
	a := newArriving(t)
	release := a.hold(a.slow)
	m := a.machine("")
	m.pod("--ready", "source")
	m.sh("rm -r apps f .env .gitignore")
	m.fails("EMPTY_DIRECTORY", "checkpoint")
	release()
	m.restore()
	m.wantTree(a.origin.tree())
}

func TestFillRidesOutAnOutageAndSaysWhenItFails(t *testing.T) {
	t.Parallel()
	a := newArriving(t)
	a.fail(outage, a.slow)
	m := a.machine("")
	p := m.pod("--ready", "source")
	p.awaitLog("dependencies wait for the store")
	wantContains(t, m.fails("INTERRUPTED", "wait", "--timeout", "200ms"), "keeps trying", "503")
	m.turns("echo two >f")

	a.fail(missing, a.slow)
	m.fails("CORRUPT", "wait")
	wantEqual(t, "failed", m.arrival().Failed, true)
	wantEqual(t, "the code over HTTP", p.call("GET /agent/wait", "").Code, "CORRUPT")
	m.turns("echo one >f")

	a.proxy.Reset(nil)
	m.restore()
	m.wantContents(a.origin.tree())
	a.cold().wantContents(a.origin.tree())
}

func TestFillFindsContentThatCollectionHasMoved(t *testing.T) {
	t.Parallel()
	for _, flag := range earlyStarts {
		a := newArriving(t)
		m := a.early()
		line := m.ownLine()
		line.Reset(onPacks(outage, a.most))
		m.pod(flag).awaitLog("dependencies wait for the store")
		answer[any](a.origin.start("purge", "--yes", "node_modules/left/large"), exitDone)
		a.origin.sh("rm -f node_modules/left/large")
		line.Reset(onPacks(missing, a.most)) // as they are once their grace has ended
		m.sh("cat node_modules/left/index.js || test " + flag + " != --lazy")
		m.awaitDeps()
		m.wantTree(a.origin.tree())
		m.wantRoundTrip()
	}
}

func TestKilledFillIsFinished(t *testing.T) {
	t.Parallel()
	for _, flag := range earlyStarts {
		a := newArriving(t)
		for name, finish := range map[string]func(*machine){
			"restore":    func(m *machine) { m.restore() },
			"full start": func(m *machine) { m.pod().stop(exitDone) },
			"early start": func(m *machine) {
				p := m.pod(flag)
				m.awaitDeps()
				p.stop(exitDone)
			},
		} {
			t.Log(flag, name)
			release := a.hold(a.slow)
			m := a.early()
			p := m.wrap("mkdir -p node_modules/.vite; echo kept >node_modules/.vite/c; touch ../started; exec sleep 100", flag)
			m.awaitFile("../started")
			must(t, syscall.Kill(-p.cmd.Process.Pid, syscall.SIGKILL))
			p.wait()
			wantContains(t, m.fails("UNFINISHED_RESTORE", "wait"), "cairn restore")
			wantEqual(t, "a turn with no pod", m.checkpoint().Created, false)
			wantList(t, "mounts", m.mounts())
			release()
			finish(m)
			m.wantOutput("cat node_modules/.vite/c; rm -r node_modules/.vite", "kept")
			m.wantTree(a.origin.tree())
		}
		wantEqual(t, "checkpoints", len(a.origin.log()), 3)
	}
}

func TestStopDuringTheFill(t *testing.T) {
	t.Parallel()
	for _, flag := range earlyStarts {
		a := newArriving(t)
		m := a.early()
		m.wrap("echo two >f", flag).wantExit(exitDone)
		a.origin.restore()
		m.wantTree(a.origin.tree()) // a short command leaves all of it

		a.fail(outage, a.slow)
		m = a.early()
		p := m.pod(flag)
		p.awaitLog("dependencies wait for the store")
		m.sh("echo three >f")
		p.stop(exitDone)
		wantList(t, "mounts", m.mounts())
		a.proxy.Reset(nil)
		a.origin.sh("echo three >f")
		a.cold().wantContents(a.origin.tree())
		answer[struct{}](m.start("parity"), exitDone)
	}
}

func TestEarlyStartInEachMode(t *testing.T) {
	t.Parallel()
	for _, mode := range []string{"s3", "dual_shadow"} {
		w := newWorld(t)
		if mode == "s3" {
			w.encrypted()
		}
		origin := w.machine("echo one >f; " + installed)
		origin.checkpoint()
		answer[any](origin.start("mode", mode), exitDone)
		origin.wrap("echo two >f").wantExit(exitDone)
		for _, flag := range earlyStarts {
			m := w.early()
			m.wrap("echo "+flag+" >f; cairn checkpoint; cairn wait", flag).wantExit(exitDone)
			origin.sh("echo " + flag + " >f")
			m.wantContents(origin.tree())
			w.cold().wantContents(origin.tree())
		}
	}
}

func TestLinkFromSourceToDepsIsKept(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.machine("mkdir -p node_modules/own; echo x >f; ln f node_modules/own/f").checkpoint()
	m := w.machine("")
	m.wrap("cairn wait", "--ready", "source").wantExit(exitDone)
	m.wantOutput("stat -c %h f", "2")
}

func TestReadyWithSourceNeedsNoPrivilege(t *testing.T) {
	t.Parallel()
	w := newUnprivilegedWorld(t)
	origin := w.machine("echo one >f; " + installed)
	origin.checkpoint()
	m := w.machine("")
	m.wrap("mkdir -p node_modules; cairn wait", "--ready", "source").wantExit(exitDone)
	m.wantTree(origin.tree())
}

func TestWaitAndReadyRefuseWhatMakesNoSense(t *testing.T) {
	t.Parallel()
	m := newWorld(t).machine("echo one >f")
	wantContains(t, m.fails("UNFINISHED_RESTORE", "wait"), "no pod is live")
	answer[failure](m.start("wait", "--timeout", "-1s"), exitUsage)
	wantContains(t, answer[failure](m.start("run", "--ready", "deps"), exitUsage).Message, "all or source")
	m.checkpoint()
	m.awaitDeps()
}

// early returns an empty machine that leaves no mount behind, however its pod ends.
func (w *world) early() *machine {
	m := w.machine("")
	w.t.Cleanup(func() {
		for _, mount := range m.mounts() {
			must(w.t, syscall.Unmount(filepath.Join(m.dir, mount), syscall.MNT_DETACH))
		}
	})
	return m
}

func (m *machine) mounts() (paths []string) {
	table, _ := os.ReadFile("/proc/self/mountinfo")
	for line := range strings.Lines(string(table)) {
		if path, below := strings.CutPrefix(strings.Fields(line)[4], m.dir+"/"); below {
			paths = append(paths, path)
		}
	}
	slices.Sort(paths)
	return paths
}

var earlyStarts = []string{"--ready=source", "--lazy"}
