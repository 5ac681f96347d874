package e2e

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/cairn-workspaces/cairn/internal/store/s3test"
)

// coldSandbox returns a new sandbox that has restored the workspace.
func (s *liveServer) coldSandbox() *machine {
	s.t.Helper()
	m := s.sandbox("")
	m.restore()
	return m
}

func TestSandboxCannotDestroyItsHistory(t *testing.T) {
	onBothDatabases(t, func(t *testing.T, s *liveServer) {
		m := s.sandbox(smallProject)
		m.write("large.bin", noise(1, 3<<20))
		m.pod().stop(exitDone)
		branch := s.sandbox("echo other >f").checkpointExits(exitRescued).Branch
		token := s.token("write", workspaceName)
		for _, dir := range []string{"log", "packs", "archives"} {
			name := "shop/" + dir + "/" + s.ok("GET /api/store/list?name=shop/"+dir, nil).get("0.name")
			s.expect(token, http.StatusForbidden, "DELETE /api/store/object?name="+name, nil)
			s.expect(token, http.StatusConflict, "PUT /api/store/object?name="+name, "x")
			s.apiAs(token, "PUT /api/store/upload?name="+name, "x")
			s.expect(token, http.StatusOK, "PUT /api/store/object?name=shop/junk-"+dir, "x")
			s.apiAs(token, "POST /api/store/copy?from=shop/junk-"+dir+"&name="+name, nil)
			if link := s.expect(token, http.StatusOK, "POST /api/store/link?size=1&name="+name, nil); strings.HasPrefix(link.get("url"), "http") {
				for _, condition := range []string{"*", ""} {
					request, _ := http.NewRequestWithContext(t.Context(), http.MethodPut, link.get("url"), strings.NewReader("x"))
					if condition != "" {
						request.Header.Set("If-None-Match", condition)
					}
					response, err := http.DefaultClient.Do(request)
					must(t, err)
					_ = response.Body.Close()
					wantEqual(t, "the bucket's answer to a link", response.StatusCode/100, 4)
				}
			}
		}
		var next uint64
		_, err := fmt.Sscanf(s.ok("GET /api/store/list?name=shop/log", nil).get("0.name"), "%d", &next)
		must(t, err)
		entry := fmt.Sprint("shop/log/", next-1)
		for route, status := range map[string]int{
			"PUT /api/store/object?name=" + entry: 400, "PUT /api/store/object?name=" + entry + "/x": 403, "PUT /api/store/upload?name=" + entry: 403,
			"POST /api/store/copy?from=shop/junk-log&name=" + entry: 403, "PUT /api/store/object?name=shop/lfs/x": 403, "PUT /api/store/object?name=shop/../other/x": 400,
		} {
			s.expect(token, status, route, "x")
		}
		for _, args := range [][]string{{"branch", "drop", branch}, {"mode", "s3"}} {
			wantContains(t, answer[failure](m.start(args...), exitFailed).Message, "admin scope")
		}
		s.ok("PUT /api/store/object?name=.doctor/x", "x")
		s.expect(token, http.StatusNotFound, "GET /api/store/object?name=.doctor/x", nil)
		m.sh("cairn doctor")
		m.turns("echo later >f") // nothing that was refused waits in its outbox
		m.wantSaved()
		s.ok("GET "+project, nil).has("rescued=["+branch+"]", "mode=git_only")
	})
}

func TestSandboxesMergeAndTakeInThroughTheServer(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	s := w.serve(w.sqlite())
	m, next := s.sandbox(smallProject), s.sandbox("")
	old := m.pod()
	other := s.coldSandbox()
	other.turns("echo theirs >g")
	m.turns("echo ours >f")
	other.restore()
	other.turns("echo theirs >f")
	m.turns("echo ours again >f")
	m.change("merge", m.status().Rescued[0], "--prefer", "ours")
	// Long messages turn a page of history.
	m.sh(`for i in $(seq 66); do echo $i >f; cairn checkpoint -m "$(seq 600)"; done`)
	successor := next.pod()
	next.turns("echo new >g")
	m.sh("echo last >f")
	old.stop(exitRescued)
	successor.awaitLog("took in the last save of an earlier pod")
	next.wantOutput("cat f g", "last\nnew")
	wantList(t, "rescued", next.status().Rescued)
	successor.stop(exitDone)
	next.wantSaved()
}

func TestServerGivesCreateOnlyWritesToABucketWithoutThem(t *testing.T) {
	t.Parallel()
	for name, fault := range map[string]s3test.Fault{"ignores": {StripHeader: "If-None-Match"}, "refuses": {Status: http.StatusNotImplemented, Code: "NotImplemented"}} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w, proxy := newS3World(t)
			proxy.Reset(func(r s3test.Request) s3test.Fault {
				if r.CreateOnly {
					return fault
				}
				return s3test.Fault{}
			})
			db := w.postgres()
			if name == "refuses" {
				db = w.sqlite()
			}
			replicas := []*liveServer{w.serve(db), w.serve(db)}
			replicas[0].awaitLog("the bucket lacks create-only writes")
			w.machine("echo 1 >f").fails("UNSAFE_STORE", "checkpoint")
			m := replicas[0].sandbox("")
			m.write("large.bin", noise(1, 3<<20))
			m.checkpoint()
			var racers []*machine
			for i := range 6 {
				racers = append(racers, replicas[i%2].coldSandbox())
				racers[i].sh(fmt.Sprint("echo ", i, " >f"))
			}
			var saves []*process
			for _, racer := range racers {
				saves = append(saves, racer.start("checkpoint"))
			}
			onMain := 0
			for i, save := range saves {
				saved := answer[checkpoint](save, exitDone, exitRescued)
				wantEqual(t, "what was acknowledged", replicas[1-i%2].ok(fmt.Sprint("GET ", project, "/checkpoints/", saved.Number, "/file?path=f"), nil).body, fmt.Sprintln(i))
				if saved.Branch == "main" {
					onMain++
				}
			}
			wantEqual(t, "saves on main", onMain, 1)
			replicas[1].ok("POST "+project+"/checkpoints/1/rollback", nil)
			replicas[1].ok("POST "+project+"/fork", `{"name":"copy"}`)
			replicas[1].coldSandbox().wantContents(m.tree())
			m.sh("cairn verify")
		})
	}
}

func TestBulkBytesGoByLink(t *testing.T) {
	t.Parallel()
	w, proxy := newS3World(t)
	for _, links := range []bool{true, false} {
		w.env = append(w.env, "CAIRN_NO_LINKS="+fmt.Sprint(!links))
		s := w.serve(w.sqlite(), "--log-level", "debug")
		var mu sync.Mutex
		var signed []string
		var dropped atomic.Bool
		proxy.Reset(func(r s3test.Request) s3test.Fault {
			mu.Lock()
			defer mu.Unlock()
			if r.Presigned {
				signed = append(signed, r.Method)
			}
			return s3test.Fault{DropReply: r.Method == http.MethodPut && strings.Contains(r.Path, "/packs/") && !dropped.Swap(true)}
		})
		m := s.coldSandbox()
		m.write("large.bin", noise(len(fmt.Sprint(links)), 3<<20))
		m.checkpoint()
		s.coldSandbox().wantTree(m.tree())
		mu.Lock()
		wantEqual(t, "up by link", slices.Contains(signed, http.MethodPut), links)
		wantEqual(t, "down by link", slices.Contains(signed, http.MethodGet), links)
		mu.Unlock()
		wantEqual(t, "a link in the log", strings.Contains(s.logText(), "X-Amz"), false)
	}
}

func TestNothingIsLostWhileTheServerIsDown(t *testing.T) {
	t.Parallel()
	for _, mode := range modes {
		t.Run(mode, func(t *testing.T) {
			t.Parallel()
			w, _ := newS3World(t)
			if mode == "dual_shadow" { // the server has a second bucket, of which its sandboxes know nothing
				w.withFallbackBucket()
			}
			s := w.serve(w.postgres())
			s.ok("PUT /api/fleet/settings", map[string]string{"default_mode": mode})
			m, next := s.sandbox(smallProject), s.sandbox("")
			m.extraEnv, next.extraEnv = append(m.extraEnv, "CAIRN_FALLBACK_STORE="), append(next.extraEnv, "CAIRN_FALLBACK_STORE=")
			p := m.pod("--patience", "200ms", "--autosave", "50ms", "--save-budget", "2s")
			s.kill()
			for turn := range 7 {
				if m.sh(fmt.Sprint("echo ", turn, " >f")); turn%2 == 1 {
					m.write("node_modules/x/large.bin", noise(turn, 1<<20))
				}
				m.shelteredTurn()
			}
			if mode == "s3" { // a stop saves what no turn has
				m.sh("echo last >f")
				p.stop(exitNotDurable)
			}
			p.kill()
			s = s.restart()
			next.pod()
			next.wantTree(m.tree())
			s.ok("GET "+project, nil).has("rescued=[]")
			wantEqual(t, "markers are left", strings.Contains(s.ok("GET /api/store/list?name=shop/archives/pending", nil).body, "slot"), false)
			next.sh("cairn verify")
		})
	}
}

// shelteredTurn makes a checkpoint that cannot be durable, and waits for its archive.
func (m *machine) shelteredTurn() {
	m.t.Helper()
	eventually(m.t, "an archive", func() bool { return answer[struct{ Archived bool }](m.start("checkpoint"), exitNotDurable).Archived })
}

func TestNewestSlotIsKeptWhenItsReplyIsLost(t *testing.T) {
	t.Parallel()
	w, proxy := newS3World(t)
	s := w.serve(w.sqlite())
	m := s.sandbox("echo 0 >f")
	p := m.pod("--patience", "200ms", "--archive-budget", "1s")
	s.kill()
	var markers atomic.Int32
	proxy.Reset(func(r s3test.Request) s3test.Fault {
		if !strings.HasSuffix(r.Path, "-slot") {
			return s3test.Fault{}
		} else if markers.Add(1) == 1 {
			return s3test.Fault{DropReply: true}
		}
		return s3test.Fault{Status: http.StatusPreconditionFailed} // it ends the retries at once
	})
	m.sh("echo 1 >f")
	m.checkpointExits(exitNotDurable)
	eventually(t, "a marker", func() bool { return markers.Load() > 1 })
	m.sh("echo 2 >f")
	m.checkpointExits(exitNotDurable)
	tried := markers.Load()
	eventually(t, "more attempts", func() bool { return markers.Load() > tried+1 })
	p.kill()
	proxy.Reset(nil)
	// The server recovers the archive itself, before it makes a change.
	s.restart().ok("POST "+project+"/checkpoints", nil)
	w.cold().wantOutput("cat f", "1")
}
