package e2e

import (
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/cairn-workspaces/cairn/internal/store/s3test"
)

const smallProject = `mkdir -p src node_modules/x; seq 20 >src/a; echo dep >node_modules/x/i.js; echo '*.log' >.gitignore; echo KEY=1 >.env; echo 0 >f`

func TestPodSeedsFromTheDisk(t *testing.T) {
	t.Parallel()
	w, _ := newS3World(t)
	m := w.machine(smallProject)
	m.pod().kill()
	w.cold().wantTree(m.tree())
	wantEqual(t, "checkpoints", len(m.log()), 1)
}

func TestPodMakesAStoreOnlyForAWorkspaceThatIsSurelyNew(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	wantContains(t, w.machine("").fails("STORE_ERROR", "run", "--", "true"), "volume")
	for _, unset := range []string{"CAIRN_STORE", "CAIRN_STORE CAIRN_WORKSPACE", "CAIRN_WORKSPACE"} {
		w.machine("").wantOutput("unset "+unset+"; cairn run --log-level error -- sh -c 'echo 1 >f; cairn checkpoint >/dev/null; echo 2 >f'; cairn cat HEAD:f", "2")
	}
}

func TestPodSeedsFromATemplate(t *testing.T) {
	t.Parallel()
	w := newUnprivilegedWorld(t)
	template := w.machine(smallProject + `; ln -s src/a link; ln -s /nowhere dangling; ln src/a hard; echo x >run; chmod 755 run; chmod 600 .env
		mkdir empty fixed; echo x >fixed/f; chmod 555 fixed`)
	m := w.machine("")
	m.pod("--template", template.dir).stop(exitDone)
	for _, seeded := range []*machine{m, w.cold()} {
		seeded.wantContents(template.tree())
		seeded.sh("test hard -ef src/a")
	}
	m.sh("echo mine >>hard; rm run")
	template.wantOutput("tail -1 hard", "20")

	m.checkpoint()
	later := w.machine("")
	later.pod("--template", template.dir).stop(exitDone)
	later.wantTree(m.tree())
	w.machine("").pod("--template", filepath.Join(w.base, "gone")).stop(exitDone)
}

func TestKilledCopyOfATemplateIsMadeAgain(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	template := w.machine("")
	template.writeGeneration(1)
	m := w.machine("")
	p := m.podCommand("--template", template.dir).launch()
	for entries := []os.DirEntry(nil); len(entries) == 0 && !strings.Contains(p.logText(), "failed"); {
		entries, _ = os.ReadDir(m.dir)
	}
	p.kill()
	m.pod("--template", template.dir).stop(exitDone)
	w.cold().wantContents(template.tree())
	wantList(t, "rescued", m.status().Rescued)
}

func TestPodRefusesBadSettings(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	for _, c := range []struct{ setting, says string }{
		{"CAIRN_AUTOSAVE=10", "CAIRN_AUTOSAVE"}, {"CAIRN_POLL=perhaps", "CAIRN_POLL"}, {"CAIRN_MODE=git", "git_only"}, {"CAIRN_SERVER=localhost", "CAIRN_SERVER"},
		{"--degrade-after=0", "above zero"}, {"--retry=-1s", "above zero"}, {"--listen=127.0.0.1:99999", "--listen"}, {"--log-level=loud", "loud"},
		{"--log-format=xml", "xml"}, {"--template=.", "overlaps"}, {"--template=../missing", "missing"}, {"--log-file=cairn.log", "outside"},
		{"--snapshots-dir=builds", "outside"}, {"true", `"--"`},
	} {
		m := w.machine("echo 1 >f")
		args := []string{c.setting, "--", "touch", "started"}
		if strings.HasPrefix(c.setting, "CAIRN_") {
			m.extraEnv, args = args[:1], args[1:]
		}
		wantContains(t, answer[failure](m.podCommand(args...).launch().process, exitUsage, exitFailed).Message, c.says)
		m.wantOutput("ls -A", "f")
	}
}

func TestFailedRestoreIsNeverReady(t *testing.T) {
	t.Parallel()
	w, _ := newS3World(t)
	owner := w.machine("echo 1 >f")
	owner.write("large.bin", noise(1, 3<<20))
	owner.checkpoint()
	for _, part := range []string{"/", "/packs/"} {
		m := w.machine("")
		probed := make(chan struct{})
		refuse := failing(part, denied)
		m.ownLine().Reset(func(r s3test.Request) s3test.Fault {
			select {
			case <-probed:
			case <-t.Context().Done():
			}
			return refuse(r)
		})
		p := m.wrap("touch ../started", "--template", owner.dir)
		wantEqual(t, "/healthz", p.call("GET /healthz", "").status, http.StatusOK)
		wantEqual(t, "/readyz", p.call("GET /readyz", "").status, http.StatusServiceUnavailable)
		wantEqual(t, "a flush", p.call("POST /agent/git-flush", "").Code, "NOT_READY")
		close(probed)
		wantEqual(t, "code", answer[failure](p.process, exitFailed).Code, "STORE_ERROR")
		wantEqual(t, "ready lines", len(p.logged("ready")), 0)
		m.sh("test ! -e ../started")
	}
	w.cold().wantTree(owner.tree())
}

func TestWrappedCommand(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.machine("echo restored >f").checkpoint()
	m := w.machine("")
	p := m.podCommand("--", "sh", "-c", "cat f -; echo made >g; exit 7")
	p.cmd.Stdin = strings.NewReader("typed\n")
	p.launch().wantExit(7)
	wantEqual(t, "output", p.stdout.String(), "restored\ntyped\n")
	w.cold().wantOutput("cat g", "made")

	m.wrap("true").wantExit(exitDone)
	m.wrap("kill -KILL $$").wantExit(128 + int(syscall.SIGKILL))
	m.podCommand("--", "no-such-program").launch().wantExit(127)
	m.podCommand("--", "./f").launch().wantExit(126)
}

// trapsSignals notes each signal in a file of its name, and exits 9 after SIGTERM.
const trapsSignals = `for s in HUP INT QUIT USR1 USR2 WINCH; do trap "touch $s" $s; done
	trap 'sleep 0.1; touch TERM; exit 9' TERM; touch running; while :; do sleep 0.02; done`

func (p *livePod) wantSignalsForwarded() {
	p.t.Helper()
	p.awaitFile("running")
	for name, signal := range map[string]syscall.Signal{
		"HUP": syscall.SIGHUP, "INT": syscall.SIGINT, "QUIT": syscall.SIGQUIT, "USR1": syscall.SIGUSR1, "USR2": syscall.SIGUSR2, "WINCH": syscall.SIGWINCH,
	} {
		p.signal(signal)
		p.awaitFile(name)
	}
	p.flush(http.StatusOK, "")
	p.signal(syscall.SIGTERM)
	p.wantExit(9)
	p.cold().sh("test -e TERM")
}

func TestWrappedCommandGetsSignals(t *testing.T) {
	t.Parallel()
	newWorld(t).machine("").wrap(trapsSignals).wantSignalsForwarded()
}

func TestCommandThatIgnoresSIGTERMIsKilled(t *testing.T) {
	t.Parallel()
	m := newWorld(t).machine("")
	p := m.wrap(`trap '' TERM; touch running; exec sleep 600`, "--stop-timeout", "100ms")
	m.awaitFile("running")
	p.signal(syscall.SIGTERM)
	p.wantExit(128 + int(syscall.SIGKILL))
	m.cold().wantTree(m.tree())
}

func TestHangUpStopsASidecarUnlessIgnored(t *testing.T) {
	t.Parallel()
	m := newWorld(t).machine("echo 1 >f")
	p := m.podCommand()
	p.cmd.Path, p.cmd.Args = "/bin/sh", slices.Concat([]string{"sh", "-c", `trap '' HUP; exec "$@"`, "sh"}, p.cmd.Args)
	p.launch().ready().signal(syscall.SIGHUP)
	p.flush(http.StatusOK, "")
	p.ready().stop(exitDone)

	p = m.pod()
	m.sh("echo 2 >f")
	p.signal(syscall.SIGHUP)
	p.awaitLog("stopped")
	m.cold().wantTree(m.tree())
}
