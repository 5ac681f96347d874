package e2e

import (
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/cairn-workspaces/cairn/internal/store/s3test"
)

// wholeProject has something of each kind that an import writes an entry for.
const wholeProject = twoCommits + `git checkout -qb fix HEAD~; echo fix >fix; ci fix; git tag v0; git checkout -q main; git tag -am v v1
	repo; echo 3 >f; echo S=1 >.env; live --exclude .git; deps cached $OLD/_deps-cache/abc.tar.gz`

func (m *machine) wantWholeProject() {
	m.t.Helper()
	m.wantOutput("cat f .env a.bin node_modules/pad/i.js; cairn cat v0:fix; cairn cat v1:f; cairn verify >/dev/null", "3\nS=1\nnew\ncached\nfix\n2")
	wantList(m.t, "log", messagesOf(m.log()), "one", "two", "fix", "Import the working directory")
	wantList(m.t, "rescued", m.status().Rescued)
}

// killAtWrite starts a command, and kills it at its nth write, which the store takes. It reports whether there was one.
func killAtWrite(proxy *s3test.Proxy, n int64, start func() *process) bool {
	var writes atomic.Int64
	started := make(chan *process, 1)
	proxy.Reset(func(r s3test.Request) s3test.Fault {
		if r.Method == http.MethodPut && !strings.HasSuffix(r.Path, "/probe") && writes.Add(1) == n {
			_ = (<-started).cmd.Process.Kill()
		}
		return s3test.Fault{}
	})
	defer proxy.Reset(nil)
	p := start()
	started <- p
	return p.wait() == -1
}

func TestImportGoesOnAfterAKillAtEachWrite(t *testing.T) {
	t.Parallel()
	w, proxy := newS3World(t)
	origin, store := w.origin(wholeProject), w.store
	for n, killed := int64(1), true; killed; n++ {
		w.store = fmt.Sprint(store, n)
		m := w.machine("")
		killed = killAtWrite(proxy, n, func() *process { return m.start("import", origin.old()) })
		if n%2 == 0 { // nothing that it needs is on the machine
			m = w.machine("")
		}
		m.importExits(exitDone, origin.old())
		m.wantOutput("ls -A "+m.stateDir()+"/imports 2>/dev/null | wc -l", "0")
		m.restore()
		m.wantWholeProject()
	}
}

func TestAPodFinishesAnImportBeforeItStarts(t *testing.T) {
	t.Parallel()
	w, proxy := newS3World(t)
	origin, template := w.origin(wholeProject), w.machine("echo template >f")
	old := origin.upload(origin.old())
	args := []string{"--import-from", old, "--template", template.dir}

	for _, fault := range []s3test.Fault{denied, {Status: http.StatusNotFound, Code: "NoSuchBucket"}} {
		proxy.Reset(failing(strings.Split(old, "/")[2], fault))
		wantEqual(t, "code", answer[failure](w.machine("").podCommand(args...).launch().process, exitFailed).Code, "STORE_ERROR")
	}
	proxy.Reset(nil)
	empty := w.machine("")
	wantContains(t, answer[failure](w.machine("").podCommand("--import-from", empty.dir).launch().process, exitFailed).Message, "not mounted")
	empty.wantOutput("cairn workspaces --json", "[]")

	m := w.machine("")
	arrived, release := holding(t, proxy, "/log/999999999997") // the second entry
	first := m.podCommand(args...).launch()
	<-arrived
	first.kill()
	release()
	empty.fails("UNFINISHED_IMPORT", "restore")
	wantEqual(t, "code", answer[failure](empty.podCommand("--template", template.dir).launch().process, exitFailed).Code, "UNFINISHED_IMPORT")
	pod := m.pod(args...)
	m.wantWholeProject()
	m.turns("echo 4 >f")
	pod.stop(exitDone)

	// From now on the old bucket is not asked.
	proxy.Reset(failing(strings.Split(old, "/")[2], denied))
	next := w.machine("")
	next.pod(args...)
	next.wantOutput("cat f", "4")
	wantEqual(t, "requests to the old bucket", proxy.Traffic().Faults, 0)

	proxy.Reset(nil)
	fresh := w.machine("")
	fresh.extraEnv = []string{"CAIRN_WORKSPACE=fresh", "CAIRN_IMPORT_FROM=" + old}
	fresh.pod("--template", template.dir)
	fresh.wantOutput("cat f", "template")
}

func TestAResumedImportTellsOfEarlierCommits(t *testing.T) {
	t.Parallel()
	w, proxy := newS3World(t)
	origin := w.origin("echo '*.bin filter=lfs' >.gitattributes; echo 1 | tee .env a.bin; ci one; rm -r .env a.bin .git/lfs; ci two; ci three")
	arrived, release := holding(t, proxy, "/log/999999999997")
	first := w.machine("").start("import", origin.dir)
	<-arrived
	first.kill()
	release()
	done := w.machine("").importExits(exitIncomplete, origin.dir)
	wantList(t, "missing", pathsOf(done.Missing), "a.bin")
	wantContains(t, done.warnings(), "named like secrets", ".env")
}

func TestImportWithAKeyAndNoPrivilege(t *testing.T) {
	t.Parallel()
	w := newUnprivilegedWorld(t)
	w.encrypted()
	origin := w.origin(wholeProject + "; mkdir locked; echo " + canary + " >locked/f; ci " + canary + "; live --mode a-w")
	m := w.machine("")
	m.importExits(exitDone, origin.old())
	w.wantUnreadable(w.store)
	m.restore()
	m.wantOutput("cat locked/f; ls -A "+m.stateDir()+"/imports", canary)
}

func TestTwoPodsImportOnce(t *testing.T) {
	t.Parallel()
	w, proxy := newS3World(t)
	origin, a, b := w.origin(wholeProject), w.machine(""), w.machine("")
	// Each waits for the other at the first entry.
	var waiting atomic.Int64
	both := make(chan struct{})
	proxy.Reset(func(r s3test.Request) s3test.Fault {
		if r.Method == http.MethodPut && strings.HasSuffix(r.Path, "/log/999999999998") {
			if waiting.Add(1) == 2 {
				close(both)
			}
			select {
			case <-both:
			case <-t.Context().Done():
			}
		}
		return s3test.Fault{}
	})
	first, second := a.podCommand("--import-from", origin.old()).launch(), b.podCommand("--import-from", origin.old()).launch()
	first.ready()
	second.ready()
	a.wantWholeProject()
	b.wantWholeProject()
}

func TestASandboxImportsThroughTheServer(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	s, origin := w.serve(w.sqlite()), w.origin(wholeProject)
	m := s.sandbox("")
	m.pod("--import-from", origin.old()+"/shop")
	m.wantOutput("cat f .env; cairn cat v0:fix", "3\nS=1\nfix")
	s.gitClone("read").wantOutput("git fsck --strict --no-dangling; git rev-parse HEAD~ v0 v1; ls -A | xargs", origin.sh("git rev-parse HEAD v0 v1")+"\n.git .gitattributes .gitignore a.bin f")
}

func TestImportGoesOnAfterACollection(t *testing.T) {
	t.Parallel()
	w, proxy := newS3World(t)
	origin, m := w.origin(wholeProject), w.machine("")
	arrived, release := holding(t, proxy, "/log/999999999997")
	importing := m.start("import", origin.old())
	<-arrived
	collector := w.machine("")
	collector.extraEnv = s3Server.Env() // it goes round the proxy
	collector.sh("cairn gc --grace 0s")
	release()
	answer[imported](importing, exitDone)
	collector.sh("cairn gc --grace 0s; cairn verify --read-data")
	w.cold().wantWholeProject()
	w.exported().wantOutput("git fsck --strict --no-dangling; git rev-parse HEAD~ v0 v1", origin.sh("git rev-parse HEAD v0 v1"))
}
