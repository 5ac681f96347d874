package e2e

import (
	"fmt"
	"net/http"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/cairn-workspaces/cairn/internal/store/s3test"
)

func TestTurnsGoOnThroughAnOutage(t *testing.T) {
	t.Parallel()
	for name, fault := range map[string]s3test.Fault{"refusing": denied, "failing": serverError, "silent": silence} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w, _ := newS3World(t)
			m := w.machine(smallProject)
			line := m.ownLine()
			p := m.pod("--patience", "600ms")
			line.Reset(failing("/", fault))
			var trees []tree
			began := time.Now()
			for turn := range 3 {
				m.sh(fmt.Sprint("echo turn ", turn, " >f"))
				if turn == 1 {
					m.write("large.bin", noise(1, 3<<20))
					wantEqual(t, "sha", p.flush(http.StatusServiceUnavailable, `{"message":"1"}`).SHA, "")
				} else {
					m.checkpointExits(exitNotDurable, "-m", fmt.Sprint(turn))
				}
				trees = append(trees, m.tree())
			}
			// Outside a pod, each would wait half a minute for a silent store.
			wantAtMost(t, "seconds for three turns", int64(time.Since(began).Seconds()), 60)
			said := p.awaitLog("cloud-sync degraded")
			wantContains(t, fmt.Sprint(said["mode"], said["cause"]), "git_only", w.store)
			wantEqual(t, "attempts before", len(p.logged("a save is not durable")), 2)
			wantEqual(t, "degraded", m.status().Degraded, true)
			wantEqual(t, "the metrics show it", p.metric("degraded") == 1 && p.metric("undurable_change_age_seconds") > 0, true)
			p.ready()

			line.Reset(nil)
			p.awaitLog("cloud-sync recovered")
			p.awaitMetric("undurable_change_age_seconds", 0)
			wantEqual(t, "degrades", p.metric("degrades_total"), float64(len(p.logged("cloud-sync recovered"))))
			p.kill()
			wantList(t, "messages", messagesOf(m.log())[1:], "0", "1", "2")
			for turn, want := range trees {
				w.cold(fmt.Sprint(turn + 2)).wantTree(want)
			}
		})
	}
}

func TestPodWhoseDirectoryHasGoneIsDegraded(t *testing.T) {
	t.Parallel()
	for _, script := range [][2]string{{"mv ../app ../away", "rmdir ../app; mv ../away ../app; cd ../app"}, {"mv f ..", "mv ../f ."}} {
		m := newWorld(t).machine("echo 0 >f")
		p := m.pod("--autosave", "100ms")
		p.flush(http.StatusOK, "")
		m.sh(script[0])
		p.awaitLog("cloud-sync degraded")
		p.flush(http.StatusServiceUnavailable, "")
		m.cold().wantOutput("cat f", "0")
		p.pause()
		m.sh(script[1] + "; echo 1 >f")
		p.signal(syscall.SIGCONT)
		p.awaitLog("cloud-sync recovered")
		m.awaitStored()
	}
}

func TestRecoveryStopsTheArchives(t *testing.T) {
	t.Parallel()
	w, proxy := newS3World(t)
	m := w.machine(smallProject)
	p := m.pod("--autosave", "100ms")
	proxy.Reset(failing("/log/", denied))
	m.sh("echo 1 >f")
	p.awaitLog("archived what is not durable")
	proxy.Reset(nil)
	p.awaitLog("cloud-sync recovered")
	archives := len(p.logged("archived"))
	m.turns("echo 2 >f", "echo 3 >f")
	wantEqual(t, "archives", len(p.logged("archived")), archives)
	p.kill()
	wantList(t, "rescued", w.machine("").restore().Rescued)
	m.wantSaved()
}

func TestDeathWhileDegraded(t *testing.T) {
	t.Parallel()
	for _, mode := range modes {
		for _, down := range []string{"bucket", "log"} {
			t.Run(mode+" without the "+down, func(t *testing.T) {
				t.Parallel()
				w, proxy := newS3World(t)
				part := "/log/"
				if w.env = append(w.env, "CAIRN_MODE="+mode); down == "bucket" {
					part = w.withFallbackBucket()
				}
				m := w.machine(smallProject)
				p := m.pod("--degrade-after", "1")
				proxy.Reset(failing(part, denied))
				for _, script := range []string{"echo 1 >f", "echo 2 >g; rm src/a"} {
					m.sh(script)
					wantContains(t, p.call("POST /agent/git-flush", `{"message":"in the outage"}`).body, "NOT_DURABLE", `"archived":true`)
				}
				if down == "log" {
					p.kill()
				} else {
					m.sh("echo patched >node_modules/x/i.js")
					p.stop(exitNotDurable)
				}
				w.machine("").wrap("true").wantExit(exitFailed)

				proxy.Reset(nil)
				next := w.machine("")
				next.pod().stop(exitDone)
				next.wantTree(m.tree())
				wantList(t, "rescued", next.status().Rescued)
				next.wantSaved()
			})
		}
	}
}

func TestArchiveOfADiskThatHasMovedOn(t *testing.T) {
	t.Parallel()
	w, proxy := newS3World(t)
	primary := w.withFallbackBucket()
	m := w.machine("echo 0 >f")
	m.write("large.bin", noise(1, 3<<20))
	p := m.pod("--degrade-after", "2")
	rewritten, refuse := make(chan struct{}), failing(primary, denied)
	proxy.Reset(func(r s3test.Request) s3test.Fault {
		if r.Ordinal > 1 {
			select {
			case <-rewritten:
			case <-t.Context().Done():
			}
		}
		return refuse(r)
	})
	m.sh("echo 1 >f")
	p.flush(http.StatusServiceUnavailable, "")
	m.write("large.bin", noise(2, 3<<20)) // the capture's version is now in the dead store alone
	close(rewritten)
	p.awaitLog("archived what is not durable")
	p.kill()
	proxy.Reset(nil)
	w.cold().wantTree(m.tree())
}

func TestRestoreUnderAPodFillsOnlyAnEmptiedDirectory(t *testing.T) {
	t.Parallel()
	m := newWorld(t).machine(smallProject)
	p := m.pod()
	m.sh("echo unsaved >f; rm src/a")
	want := m.tree()
	m.restore()
	m.wantTree(want)
	p.flush(http.StatusOK, "")
	m.sh("rm -r $(ls -A)")
	p.flush(http.StatusServiceUnavailable, "")
	m.restore()
	m.wantTree(want)
	m.turns("echo on >f")
	m.wantSaved()
}

func TestStartNeedsAnAnswerFromTheFallback(t *testing.T) {
	t.Parallel()
	w, proxy := newS3World(t)
	w.withFallbackBucket()
	w.machine("echo 1 >f").checkpoint()
	proxy.Reset(func(r s3test.Request) s3test.Fault {
		if strings.HasPrefix(r.Path+"/", "/"+strings.Split(w.store, "/")[2]+"/") {
			return s3test.Fault{}
		}
		return denied
	})
	m := w.machine("")
	wantContains(t, answer[failure](m.wrap("true").process, exitFailed).Message, "--skip-archives")
	m.wrap("test -e f", "--skip-archives").wantExit(exitDone)
}
