package e2e

import (
	"database/sql"
	"fmt"
	"net/http"
	"strings"
	"syscall"
	"testing"

	_ "github.com/jackc/pgx/v5/stdlib" // the driver "pgx"
	_ "modernc.org/sqlite"             // the driver "sqlite"
)

const podRoutes = "/api/internal/projects/" + workspaceName

// rows returns how many checkpoints have rows, and the highest number among them.
func (s *liveServer) rows(workspace string) string {
	s.t.Helper()
	driver, address := "sqlite", string(s.db)+"?_pragma=busy_timeout(10000)"
	if strings.HasPrefix(address, "postgres") {
		driver, address = "pgx", string(s.db)
	}
	db, err := sql.Open(driver, address)
	must(s.t, err)
	defer db.Close()
	var count, highest int
	must(s.t, db.QueryRow(`SELECT COUNT(*), COALESCE(MAX(number), 0) FROM checkpoints WHERE workspace = $1`, workspace).Scan(&count, &highest))
	return fmt.Sprint(count, " to ", highest)
}

func TestCatalogHasOneRowForEachCheckpoint(t *testing.T) {
	onBothDatabases(t, func(t *testing.T, s *liveServer) {
		for _, mode := range modes {
			name := strings.ReplaceAll(mode, "_", "-")
			s.ok("POST /api/projects", map[string]string{"name": name, "mode": mode})
			m := s.reporting("echo 0 >f")
			m.extraEnv = append(m.extraEnv, "CAIRN_WORKSPACE="+name, "CAIRN_TOKEN="+s.admin)
			p := m.pod()
			m.turns("echo 1 >f", "echo 2 >f")
			eventually(t, "the pod's reports", func() bool { return s.rows(name) == "3 to 3" })
			p.stop(exitDone)
			for range 3 {
				s.ok("POST /api/internal/projects/"+name+"/checkpoints/record", `{"number":3,"unknown":true}`).has("checkpoints=3")
			}
			m.turns("echo missed >f")
			wantEqual(t, "rows before a read", s.rows(name), "3 to 3")
			s.ok("GET /api/projects/"+name, nil).has("mode="+mode, "checkpoints=4", "health=idle")
			wantEqual(t, "rows", s.rows(name), "4 to 4")
			s.ok("POST /api/projects/"+name+"/checkpoints/2/rollback", nil).has("number=5")
			s.world.cold("--workspace", name).wantOutput("cat f", "1")
		}
		rebuilt := s.serve(s.postgres())
		rebuilt.ok("GET /api/projects", nil).has("projects.*.mode=[dual_shadow git_only s3]")
		wantEqual(t, "rebuilt rows", rebuilt.rows("s3"), "5 to 5")
	})
}

func TestReadsAreFreshOnEveryReplicaForOneProbe(t *testing.T) {
	t.Parallel()
	w, proxy := newS3World(t)
	a := w.serve(w.postgres())
	replicas, m := []*liveServer{a, w.serve(a.db)}, w.machine(smallProject)
	for turn := 1; turn <= 3; turn++ {
		m.turns(fmt.Sprint("echo ", turn, " >f"))
		for _, s := range replicas {
			proxy.Reset(nil)
			s.ok("GET "+project+"/git/graph", nil).has(fmt.Sprint("nodes.0.number=", turn))
			if turn > 1 {
				wantEqual(t, "the new entry and a probe", fmt.Sprint(proxy.Traffic().ByMethod), "map[GET:2]")
			}
		}
	}
	for i, s := range replicas {
		s.ok("POST "+project+"/checkpoints/main~1/rollback", nil)
		replicas[1-i].ok("GET /api/projects", nil).has(fmt.Sprint("projects.0.checkpoints=", 4+i))
	}
	for _, route := range []string{"/git/status", "/git/graph", "/checkpoints", "/checkpoints/3/diff", "/checkpoints/3/tree", "/checkpoints/3/file?path=f"} {
		a.ok("GET "+project+route, nil)
		proxy.Reset(nil)
		a.ok("GET "+project+route, nil)
		wantEqual(t, "requests for "+route, proxy.Traffic().Requests, 1)
	}
}

func TestCommandsAreCarriedOutOnce(t *testing.T) {
	onBothDatabases(t, func(t *testing.T, s *liveServer) {
		other := s // SQLite is for one replica
		if strings.HasPrefix(string(s.db), "postgres") {
			other = s.serve(s.db)
		}
		m := s.sandbox("echo 1 >f")
		p := m.pod()
		other.awaitAttached()
		m.sh("echo 2 >f")
		other.ok("POST "+project+"/checkpoints", `{"message":"flushed"}`).has("via=pod", "number=2", "durable=true", "message=flushed")
		m.sh("echo 3 >f")
		other.ok("POST "+project+"/publish", `{"subdomain":"x"}`).has("via=pod", "checkpoint=3")
		other.ok("POST "+project+"/checkpoints/1/rollback", nil).has("via=pod", "number=4")
		other.expect(s.admin, http.StatusNotFound, "POST "+project+"/checkpoints/99/rollback", nil)
		s.world.cold().wantOutput("cat f", "1")

		// Its connection stays open, as it does when a node dies.
		p.pause()
		other.ok("POST "+project+"/checkpoints/main~1/rollback", nil).has("via=log", "number=5")
		p.signal(syscall.SIGCONT)
		eventually(t, "the pod to take it in", func() bool { return m.sh("cat f || true") == "3" })
		other.ok("POST "+project+"/checkpoints", nil).has("via=pod", "created=false", "number=5")

		p.kill()
		other.ok("POST "+project+"/checkpoints/2/rollback", nil).has("via=log", "number=6")
		other.ok("GET "+project, nil).has("health=detached")
		m.pod()
		other.ok("POST "+project+"/checkpoints", nil).has("via=pod", "created=false", "number=6")
		m.wantOutput("cat f", "2")
	})
}

func TestRollout(t *testing.T) {
	onBothDatabases(t, func(t *testing.T, s *liveServer) {
		operator := s.world.machine("")
		operator.extraEnv = []string{"CAIRN_SERVER=" + s.url, "CAIRN_TOKEN=" + s.admin}
		s.ok("GET /api/fleet/settings", nil).has("default_mode=git_only")
		s.ok("PUT /api/fleet/settings", `{"default_mode":"s3"}`)
		s.ok("POST /api/projects", `{"name":"later"}`).has("mode=s3")
		m := s.sandbox(smallProject)
		session := func(script, mode string) {
			p := m.pod()
			m.turns(script)
			p.stop(exitDone)
			s.ok("GET "+project, nil).has("mode=" + mode)
			s.sandbox("cairn restore").wantTree(m.tree())
		}
		session("echo 1 >f", "s3")
		s.ok("PATCH "+project, `{"labels":{"cohort":"soak"}}`)
		wantContains(t, operator.sh("cairn mode dual_shadow --label cohort=soak --dry-run"), "shop", "would become dual_shadow")
		s.ok("GET "+project, nil).has("mode=s3")
		s.ok("POST /api/fleet/mode", `{"mode":"dual_shadow","labels":{"cohort":"soak"}}`).has("workspaces.*.workspace=[shop]", "workspaces.0.changed=true")
		session("echo 2 >f", "dual_shadow")
		s.ok("POST /api/fleet/parity", `{"all":true}`).has("equal=true", "workspaces.*.parity.checkpoints=[3]", "workspaces.0.overdue=false")
		wantContains(t, operator.sh("cairn parity --from dual_shadow"), "shop", "equal")
		operator.sh("cairn mode git_only --from dual_shadow")
		session("echo 3 >f", "git_only")
		s.ok("GET /api/projects?mode=s3", nil).has("projects.*.name=[later]")

		operator.fails("NOT_FOUND", "mode", "s3", "--workspaces", "shop,misspelt")
		s.expect(s.admin, http.StatusBadRequest, "POST /api/fleet/mode", `{"mode":"s3"}`)
		for i := range 9 {
			s.ok("POST /api/projects", map[string]string{"name": fmt.Sprint("w", i)})
		}
		wantContains(t, operator.fails("LIMIT_EXCEEDED", "mode", "dual_shadow", "--all"), "more than 10")
		s.ok("GET /api/projects?mode=dual_shadow", nil).has("projects=[]")
		operator.sh("cairn mode dual_shadow --all --force")
	})
}

func TestDegradedPodShowsAcrossTheFleet(t *testing.T) {
	t.Parallel()
	w, proxy := newS3World(t)
	s := w.serve(w.sqlite())
	m := s.reporting("echo 0 >f")
	line := m.ownLine()
	m.pod("--patience", "300ms")
	s.awaitAttached()
	line.Reset(failing("/", denied))
	proxy.Reset(failing("/", serverError))
	m.sh("echo 1 >f")
	m.checkpointExits(exitNotDurable)
	eventually(t, "the metric, with the bucket down for all", func() bool {
		return strings.Contains(s.api("GET /metrics", nil).body, `cairn_server_workspaces{state="degraded"} 1`)
	})
	proxy.Reset(nil)
	wantContains(t, s.ok("GET /api/projects?degraded=true", nil).has("projects.*.health=[degraded]").get("projects.0.cause"), "denied")
	s.expect(s.token("read", ""), http.StatusOK, "GET "+project, nil).has("cause=(hidden)")
	s.expect(s.admin, http.StatusServiceUnavailable, "POST "+project+"/checkpoints", nil).has("code=NOT_DURABLE")
	line.Reset(nil)
	eventually(t, "recovery", func() bool { return s.ok("GET "+project, nil).get("health") == "healthy" })
}

func TestDamagedWorkspaceFailsAlone(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	for _, name := range []string{"emptied", "garbled", "holed", workspaceName} {
		w.machine("for i in 1 2 3; do echo $i >f; cairn -w " + name + " checkpoint; done")
	}
	w.machine(`cd "$CAIRN_STORE"; chmod -R u+w .; set -- $(ls garbled/log); echo x >garbled/log/$1; : >emptied/log/$3; rm holed/log/$2`)
	for _, db := range []catalog{w.sqlite(), w.postgres()} {
		s := w.serve(db)
		s.ok("POST "+podRoutes+"/checkpoints/record", `{"undurable_since":"9999-12-31T23:59:59-10:00"}`)
		s.ok("GET /api/projects", nil).has("projects.*.health=[damaged damaged damaged idle]")
		s.ok("POST "+podRoutes+"/checkpoints/record", `{"claim":18446744073709551615}`)
		s.expect(s.admin, http.StatusInternalServerError, "GET /api/projects/garbled/git/graph", nil).has("code=CORRUPT")
		s.ok("POST /api/fleet/parity", `{"all":true}`).has("workspaces.3.workspace=shop")
		s.ok("POST /api/fleet/mode", `{"mode":"s3","workspaces":["garbled","shop"]}`).has("workspaces.0.error.code=CORRUPT", "workspaces.1.error=<nil>")
	}
}
