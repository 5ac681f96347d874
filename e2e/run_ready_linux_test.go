package e2e

import (
	"fmt"
	"net/http"
	"syscall"
	"testing"
)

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
		line.Reset(forPacks(a.most).fail(outage))
		m.pod(flag).awaitLog("dependencies wait for the store")
		answer[any](a.origin.start("purge", "--yes", "node_modules/left/large"), exitDone)
		a.origin.sh("rm -f node_modules/left/large")
		line.Reset(forPacks(a.most).fail(missing)) // as they are once their grace has ended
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
