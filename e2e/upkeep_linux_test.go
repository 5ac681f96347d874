package e2e

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"
)

type collected struct {
	Workspace          string
	Collected          bool
	ThinnedCheckpoints int `json:"thinned_checkpoints"`
	Removed, Waiting   struct{ Bytes int64 }
}

const newDeps = "mkdir -p node_modules; head -c 1200000 /dev/urandom >node_modules/x; date +%N >f"

func later(days int) string { return "--now=" + time.Now().AddDate(0, 0, days).Format(time.DateOnly) }

func (m *machine) storedBytes() int64 {
	m.t.Helper()
	return answer[struct{ Total int64 }](m.start("du"), exitDone).Total
}

func TestCollectionOnEachStore(t *testing.T) {
	t.Parallel()
	for name, start := range map[string]func(*testing.T) *machine{
		"a directory": func(t *testing.T) *machine { return newWorld(t).machine("") },
		"an encrypted bucket": func(t *testing.T) *machine {
			w, _ := newS3World(t)
			w.encrypted()
			return w.machine("")
		},
		"a server, as an admin": func(t *testing.T) *machine {
			w, _ := newS3World(t)
			s := w.serve(w.sqlite())
			m := s.sandbox("echo 0 >f")
			m.checkpoint()
			for _, forbidden := range [][]string{{"gc"}, {"policy", "--quota", "1TB"}, {"purge", "--yes", "f"}, {"delete", "--yes"}} {
				wantContains(t, answer[struct{ Message string }](m.start(forbidden...), exitFailed).Message, "admin")
			}
			m.extraEnv = append(m.extraEnv, "CAIRN_TOKEN="+s.admin)
			return m
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			m := start(t)
			m.turns(newDeps, newDeps, newDeps)
			pod := m.pod()
			first := answer[collected](m.start("gc", later(40)), exitDone)
			wantEqual(t, "the bytes that go before the grace period", first.Removed.Bytes, 0)
			wantEqual(t, "the thinned checkpoints", first.ThinnedCheckpoints, 2)
			second := answer[[]collected](m.start("gc", "--all", later(42)), exitDone)[0]
			wantEqual(t, "a second collection", second.Collected, false)
			wantEqual(t, "the bytes that go after it", second.Removed.Bytes, first.Waiting.Bytes)
			wantAtMost(t, "the store", m.storedBytes(), 1_220_000)

			wantContains(t, m.sh("cairn rollback main~1 2>&1"), "kept only the source")
			m.sh("echo leaked >keys.txt; cairn checkpoint; cairn purge --yes keys.txt; echo more >f; cairn checkpoint; cairn verify; rm keys.txt")
			pod.stop(exitDone)
			m.fails("NOT_FOUND", "cat", "main~1:keys.txt")
			m.wantRoundTrip()

			m.sh("cairn delete --yes")
			m.fails("WORKSPACE_DELETED", "checkpoint")
			m.wantOutput("cairn workspaces; cat f", "more")
		})
	}
}

func TestPurgeAndDeleteAskFirst(t *testing.T) {
	t.Parallel()
	m := newWorld(t).machine("echo 1 >f; echo 2 >g; cairn checkpoint")
	for _, command := range []string{"purge g", "delete"} {
		m.refusedWith("yes | cairn "+command, "--yes")
		for _, answer := range []string{"n", "y"} {
			m.wantOutput("cairn cat main:f", "1")
			screen := m.onTerminal("cairn " + command + " <&1")
			_, err := fmt.Fprintln(screen.(*os.File), answer)
			must(t, err)
			if text := shown(screen); !strings.Contains(text, "for good?") || strings.Contains(text, "nothing was changed") != (answer == "n") {
				t.Fatalf("after %q, %s showed:\n%s", answer, command, text)
			}
		}
	}
	m.wantOutput("cairn workspaces", "")
}

func TestPurgeOfPushedHistoryReachesEveryReplica(t *testing.T) {
	t.Parallel()
	w, _ := newS3World(t)
	db := w.postgres()
	s, replica := w.serve(db), w.serve(db)
	m := s.sandbox("echo 1 >f; mkdir conf; echo a >conf/a.png; echo b >conf/b.png")
	m.checkpoint()
	pusher := s.gitClone("write")
	pusher.sh(`git checkout -qb side; echo hunter2 >conf/db.txt; git add -A; git commit -qm Leak; git rm -q conf/db.txt; git commit -qm 'Take it out'
		git checkout -q main; echo g >g; git add g; git commit -qm G; git merge -q --no-edit side; git push -q origin main`)
	m.restore()
	m.turns("echo 2 >f")
	m.sh("cairn tag v1")
	pusher.sh("git pull -q; echo h >conf/h; git add -A; git commit -qm H; git push -q origin main")
	const subjects = "git log --topo-order --format=%s"
	old, leak := m.commitOf("main"), pusher.sh("git rev-parse side~:conf/db.txt")
	replica.gitClone("read").sh("git cat-file -e " + leak)

	result := replied[struct{ Commits map[string]string }](t, s.api("POST "+project+"/purge", `{"paths":["conf/db.txt","conf/a.png"]}`), http.StatusOK)
	eventually(t, "the replica to drop its mirror", func() bool {
		mirrors, _ := filepath.Glob(filepath.Join(replica.stateDir(), "server", "git-0", "*"))
		return len(mirrors) == 0
	})
	clone := replica.gitClone("write")
	clone.wantCleanClone()
	clone.wantOutput(subjects+"; git rev-parse HEAD; git describe --abbrev=0; git log --format= --name-only -- conf/db.txt conf/a.png; cat conf/b.png",
		pusher.sh(subjects)+"\n"+result.Commits[old]+"\nv1\nb")
	clone.refusedWith("git fetch -q origin " + leak)
	replica.expect(replica.admin, http.StatusOK, "GET "+project+"/git/commit/"+old, nil)
	clone.refusedWith("echo again >conf/db.txt; git add -A; git commit -qm Again; git push origin main", "conf/db.txt", "purged")
	pusher.refusedWith("git push --force origin main")

	s.ok("DELETE "+project, nil)
	replica.expect(replica.admin, http.StatusGone, "GET "+project, nil).has("code=WORKSPACE_DELETED")
	replica.expect(replica.admin, http.StatusGone, "POST /api/projects", map[string]string{"name": workspaceName})
	wantEqual(t, "the listed workspaces", len(replied[struct{ Projects []any }](t, replica.api("GET /api/projects", nil), http.StatusOK).Projects), 0)
	m.sh("echo 3 >f")
	m.fails("WORKSPACE_DELETED", "checkpoint")
}

func TestServerCollectsWhatChanged(t *testing.T) {
	onBothDatabases(t, func(t *testing.T, s *liveServer) {
		m := s.world.machine("")
		m.turns(newDeps, newDeps)
		s.ok("PATCH "+project+"/policy", `{"keep_all_seconds":0,"keep_daily_days":0,"quota_bytes":2500000}`)
		m.sh("cairn restore; " + newDeps)
		m.fails("QUOTA_EXCEEDED", "checkpoint")
		s.shutDown()
		s = s.restart("--gc-every", "100ms")
		m.sh("cairn tag v1 2")
		s.awaitLog("collected")
		wantContains(t, s.api("GET "+project+"/checkpoints/1", nil).body, `"thinned":true`)
		s.shutDown()
		s = s.restart()
		m.checkpoint()
		wantContains(t, s.api("GET "+project+"/usage", nil).body, `"path":"node_modules/x"`)
		wantContains(t, s.api("POST "+project+"/gc", `{"grace_seconds":0}`).body, `"unread":[]`)
		wantAtMost(t, "the store", m.storedBytes(), 2_430_000)
	})
}

func TestLocalStoreIsCollectedNowAndThen(t *testing.T) {
	t.Parallel()
	for name, use := range map[string]func(*machine){"checkpoint": func(m *machine) { m.checkpoint() }, "pod": func(m *machine) { m.pod() }} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			m := newWorld(t).machine("")
			m.turns(newDeps, newDeps)
			m.sh("cairn policy --keep-all 0 --keep-daily 0")
			aDayPasses := "touch -d '25 hours ago' " + m.stateDir() + "/stores/*.upkeep; "
			m.wantOutput(aDayPasses+"CAIRN_AUTO_GC=off cairn checkpoint >/dev/null; find "+m.stateDir()+"/stores -mmin -60 -name '*.upkeep'", "")
			use(m)
			eventually(t, "a collection", func() bool { return strings.Contains(m.sh("cairn --json show 1"), `"thinned":true`) })
			m.wantRoundTrip()
		})
	}
}

func TestStalePodLeavesNothingInADeletedWorkspace(t *testing.T) {
	t.Parallel()
	for _, mode := range modes {
		for name, edit := range map[string]string{"idle": "", "edited": "head -c 9000000 /dev/urandom >big; echo 2 >f"} {
			t.Run(mode+" "+name, func(t *testing.T) {
				t.Parallel()
				w, _ := newS3World(t)
				m := w.machine(smallProject)
				m.extraEnv = []string{"CAIRN_MODE=" + mode}
				p := m.pod("--degrade-after", "1")
				m.checkpoint()
				admin := w.machine("")
				admin.sh("cairn delete --yes --workspace " + workspaceName)
				if edit != "" {
					m.sh(edit)
					m.fails("WORKSPACE_DELETED", "checkpoint")
					wantContains(t, fmt.Sprint(p.awaitLog("cloud-sync degraded")["cause"]), "deleted")
				}
				want := m.tree()
				p.signal(syscall.SIGTERM)
				p.wait()
				wantContains(t, p.stdout.String(), "WORKSPACE_DELETED")
				m.wantTree(want)
				wantContains(t, admin.sh("cairn --json gc --workspace "+workspaceName), `"removed":{"objects":0,`)
			})
		}
	}
}

func TestPodSaysWhenTheQuotaRefusesASave(t *testing.T) {
	t.Parallel()
	m := newWorld(t).machine("echo 1 >f; cairn checkpoint; cairn policy --quota 1MB")
	p := m.pod("--degrade-after", "1")
	m.sh(newDeps)
	wantContains(t, p.call("POST /agent/git-flush", "").body, "QUOTA_EXCEEDED")
	wantContains(t, fmt.Sprint(p.awaitLog("cloud-sync degraded")["cause"]), "quota")
	m.sh("cairn policy --quota 100MB; cairn checkpoint")
	p.awaitLog("cloud-sync recovered")
	m.wantRoundTrip()
}

func TestCacheKeepsToItsCap(t *testing.T) {
	t.Parallel()
	m := newWorld(t).machine("for i in $(seq 40); do head -c 150000 /dev/urandom | base64 >$i.txt; done")
	m.extraEnv = []string{"CAIRN_CACHE_SIZE=2MB"}
	m.turns("", "echo more >>1.txt; echo more >>40.txt")
	wantContains(t, m.sh("cairn --json log -n 1"), `"additions":2,`)
	var cached int64
	_, err := fmt.Sscan(m.sh("cat "+m.stateDir()+"/dirs/*/*/cache/* | wc -c"), &cached)
	must(t, err)
	wantAtMost(t, "the cache", cached, 2_000_000)
}

func TestCollectionAbortsAbandonedUploads(t *testing.T) {
	t.Parallel()
	w, proxy := newS3World(t)
	m := w.machine("head -c 20000000 /dev/urandom >big; cairn checkpoint")
	arrived, release := holding(t, proxy, "rest.tar.gz")
	pod := m.pod()
	pod.signal(syscall.SIGTERM)
	<-arrived
	pod.kill()
	release()
	uploads := func() string { return m.sh("find " + onDisk(m.store) + "/.. -path '*multipart/*/*' | head -1") }
	if m.sh("cairn gc"); uploads() == "" {
		t.Fatal("an upload that may be under way was aborted")
	}
	m.sh("cairn gc " + later(3))
	wantEqual(t, "the parts that are left", uploads(), "")
}
