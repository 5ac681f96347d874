package e2e

import (
	"net/http"
	"syscall"
	"testing"
)

func TestPodTakesInAnotherWritersSave(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	m := w.machine(smallProject)
	p := m.pod()
	other := w.cold()
	other.turns("echo theirs >g")
	m.sh("echo ours >f")
	wantEqual(t, "branch", p.flush(http.StatusOK, "").Checkpoint.Branch, "main")
	m.wantOutput("cat f g", "ours\ntheirs")
	wantList(t, "rescued", m.status().Rescued)

	other.restore()
	other.turns("echo theirs >f")
	m.sh("echo ours again >f")
	p.flush(http.StatusOK, "")
	m.wantOutput("cat f", "ours again")
	w.cold().wantTree(m.tree())
	w.cold(m.status().Rescued[0]).wantOutput("cat f", "theirs")
}

func TestPausedPodWakesAfterItsSuccessorWrote(t *testing.T) {
	t.Parallel()
	w, _ := newS3World(t)
	m, next := w.machine(smallProject), w.machine("")
	old := m.pod()
	old.pause()
	successor := next.pod()
	next.turns("echo new >f")
	m.sh("echo stale >f")
	old.signal(syscall.SIGCONT)

	refused := old.flush(http.StatusConflict, `{"tag":"v1"}`)
	wantEqual(t, "sha and tag", refused.SHA+refused.Tag, "")
	wantEqual(t, "fenced", old.metric("fenced"), 1)
	wantContains(t, m.sh("cairn status"), "Fenced")
	wantEqual(t, "a rollback", old.call("POST /agent/rollback", `{"ref":1}`).status, http.StatusConflict)
	m.sh("echo staler >f")
	wantEqual(t, "branch", old.stop(exitRescued).Branch, refused.Checkpoint.Branch)

	next.turns("echo newer >f")
	successor.stop(exitDone)
	w.cold().wantOutput("cat f", "newer")
	w.cold(refused.Checkpoint.Branch).wantTree(m.tree())
	wantList(t, "rescued", next.status().Rescued, refused.Checkpoint.Branch)
}

func TestRollingDeploy(t *testing.T) {
	t.Parallel()
	for _, mode := range modes {
		t.Run(mode, func(t *testing.T) {
			t.Parallel()
			w, _ := newS3World(t)
			w.env = append(w.env, "CAIRN_MODE="+mode)
			m, next := w.machine(smallProject), w.machine("")
			old := m.pod()
			m.turns("echo 1 >f")
			successor := next.pod()
			next.turns("echo new >g")
			m.sh("echo last >f")
			old.stop(exitRescued)
			successor.awaitLog("took in the last save of an earlier pod")
			next.wantOutput("cat f g", "last\nnew")

			// A pod with nothing to save leaves without a trace.
			third := w.machine("")
			last := third.pod()
			successor.stop(exitDone)
			third.turns("echo third >f")
			last.stop(exitDone)
			wantList(t, "rescued", third.status().Rescued)
			third.wantSaved()
			wantEqual(t, "the archive is of the head", third.parity(exitDone).Archive.Current, true)
		})
	}
}

func TestRestartWithPendingWork(t *testing.T) {
	t.Parallel()
	w, _ := newS3World(t)
	m := w.machine(smallProject)
	line := m.ownLine()
	dieWith := func(script string) {
		p := m.pod()
		line.Reset(failing("/", denied))
		m.sh(script)
		m.checkpointExits(exitNotDurable)
		p.kill()
		line.Reset(nil)
		m.sh("echo uncaptured >>g")
	}
	dieWith("echo 1 >f")
	p := m.pod()
	p.flush(http.StatusOK, "")
	p.kill()
	w.cold().wantOutput("cat f g", "1\nuncaptured")

	dieWith("echo pending >f")
	next := w.machine("")
	successor := next.pod()
	next.turns("echo new >f")
	before := m.tree()
	branch := m.pod().flush(http.StatusConflict, "").Checkpoint.Branch
	m.wantTree(before)
	w.cold(branch).wantTree(before)
	next.sh("echo newer >f")
	successor.flush(http.StatusOK, "")
	w.cold().wantOutput("cat f", "newer")
}
