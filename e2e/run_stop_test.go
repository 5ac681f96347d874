package e2e

import (
	"net/http"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/cairn-workspaces/cairn/internal/store/s3test"
)

type parity struct {
	Equal   bool `json:"equal"`
	Archive struct {
		Current  bool     `json:"current"`
		Tarballs []string `json:"tarballs"`
	} `json:"archive"`
	Problem     string `json:"problem"`
	Checkpoints int    `json:"checkpoints"`
	Turns       int    `json:"turns"`
}

func (m *machine) parity(exit int) parity {
	m.t.Helper()
	return answer[parity](m.start("parity"), exit)
}

func TestLastArchiveOpensWithTarAndIsWrittenOnlyIfNeeded(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	m := w.machine(smallProject + "; ln -s f link; mkdir empty; chmod 600 .env; echo x >" + strings.Repeat("long", 40))
	stopAfter := func(script string) []string {
		p := m.pod()
		m.sh(script)
		wantEqual(t, "durable", p.stop(exitDone).Durable, true)
		archive := m.parity(exitDone).Archive
		wantEqual(t, "the archive is of the head", archive.Current, true)
		w.machine("for t in " + strings.Join(archive.Tarballs, " ") + "; do tar xpzf $t; done").wantContents(m.tree())
		return archive.Tarballs
	}
	first := stopAfter("echo 1 >f")
	m = w.machine("")
	wantList(t, "tarballs with no change", stopAfter(""), first...)
	second := stopAfter("echo 2 >f")
	wantEqual(t, "new tarballs after an edit", [2]bool{second[0] != first[0], second[1] != first[1]}, [2]bool{true, false})
	third := stopAfter("echo patched >node_modules/x/i.js")
	wantEqual(t, "new deps after a patch", third[1] != second[1], true)
	m.sh("rm " + filepath.Join(w.store, workspaceName, "archives", "*.gz"))
	stopAfter("")
}

func TestStopLetsCallsInFlightFinish(t *testing.T) {
	t.Parallel()
	w, proxy := newS3World(t)
	m := w.machine("echo 0 >f")
	p := m.pod()
	m.sh("echo 1 >f")
	arrived, release := holding(t, proxy, "/log/")
	call := m.start("checkpoint", "-m", "in flight")
	<-arrived
	m.sh("echo late >g")
	p.signal(syscall.SIGTERM)
	p.awaitLog("stopping")
	p.signal(syscall.SIGTERM)
	eventually(t, "new calls to be refused", func() bool { return p.call("POST /agent/git-flush", "{").Code == "NOT_READY" })
	wantEqual(t, "/readyz", p.call("GET /readyz", "").status, http.StatusServiceUnavailable)
	release()
	wantEqual(t, "message", answer[checkpoint](call, exitDone).Message, "in flight")
	wantEqual(t, "the last checkpoint", answer[checkpoint](p.process, exitDone).Number, 3)
	w.cold().wantTree(m.tree())
}

func TestStopSavesSourceBeforeDeps(t *testing.T) {
	t.Parallel()
	w, _ := newS3World(t)
	m := w.machine(smallProject)
	line := m.ownLine()
	p := m.pod()
	p.flush(http.StatusOK, "")
	arrived, _ := holding(t, line, "/packs/")
	m.sh("echo last >f")
	m.write("node_modules/large.bin", noise(1, 3<<20))
	p.signal(syscall.SIGTERM)
	<-arrived
	p.kill()
	w.cold().wantOutput("cat f; ls node_modules", "last\nx")
}

func TestSaveThatOutrunsItsBudgetIsArchived(t *testing.T) {
	t.Parallel()
	w, _ := newS3World(t)
	w.withFallbackBucket()
	m := w.machine(smallProject)
	line := m.ownLine()
	p := m.pod("--save-budget", "300ms")
	holding(t, line, "/packs/")
	m.sh("echo last >f")
	m.write("node_modules/large.bin", noise(1, 3<<20))
	p.signal(syscall.SIGTERM)
	p.awaitLog("archived what is not durable")
	p.kill()
	w.cold().wantOutput("cat f", "last")
}

func TestStopKeepsItsBudgetsWhenNoStoreAnswers(t *testing.T) {
	t.Parallel()
	w, _ := newS3World(t)
	m := w.machine(smallProject)
	line := m.ownLine()
	p := m.pod("--patience", "1h", "--stop-timeout", "100ms", "--save-budget", "500ms", "--archive-budget", "1s")
	line.Reset(failing("/", silence))
	m.sh("echo last >f")
	call := m.start("checkpoint")
	eventually(t, "the call to reach the store", func() bool { return line.Traffic().Requests > 0 })
	p.signal(syscall.SIGTERM)
	p.wantExit(exitNotDurable)
	wantContains(t, p.stderr.String(), "on this machine alone")
	wantEqual(t, "the call succeeded", call.wait() == exitDone, false)
	line.Reset(nil)
	m.wantRoundTrip()
}

func TestArchiveThatFailsLeavesTheStopClean(t *testing.T) {
	t.Parallel()
	w, proxy := newS3World(t)
	m := w.machine(smallProject)
	p := m.pod("--archive-budget", "200ms")
	proxy.Reset(failing("/archives/", silence))
	m.sh("echo last >f")
	p.stop(exitDone)
	p.awaitLog("the last archive was not written")
	proxy.Reset(nil)
	w.cold().wantTree(m.tree())
}

var silence = s3test.Fault{Stall: true}
