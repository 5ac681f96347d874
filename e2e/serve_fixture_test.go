package e2e

import (
	"encoding/json"
	"fmt"
	"net/http"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/cairn-workspaces/cairn/internal/pgtest"
)

const (
	serverSecret = "a secret for the tests alone"
	project      = "/api/projects/" + workspaceName
)

// postgres is started by the first test that needs it, and stopped by TestMain.
var (
	postgres      *pgtest.Server
	startPostgres = sync.OnceValue(func() (err error) {
		postgres, err = pgtest.Start("fsync=off")
		return err
	})
)

// catalog is a database that servers can share.
type catalog string

func (w *world) sqlite() catalog { return catalog(filepath.Join(w.base, "catalog.db")) }

func (w *world) postgres() catalog {
	w.t.Helper()
	must(w.t, startPostgres())
	url, err := postgres.NewDatabase()
	must(w.t, err)
	return catalog(url)
}

// onBothDatabases runs a test with SQLite and a directory, and with PostgreSQL and a bucket.
func onBothDatabases(t *testing.T, test func(*testing.T, *liveServer)) {
	t.Parallel()
	t.Run("sqlite", func(t *testing.T) {
		t.Parallel()
		w := newWorld(t)
		test(t, w.serve(w.sqlite()))
	})
	t.Run("postgres", func(t *testing.T) {
		t.Parallel()
		w, _ := newS3World(t)
		test(t, w.serve(w.postgres()))
	})
}

// liveServer is a run of `cairn serve`, on a machine of its own.
type liveServer struct {
	*livePod
	db    catalog
	url   string
	admin string // a token for all workspaces
}

// serve starts a server of the world's store, and waits until it answers.
func (w *world) serve(db catalog, args ...string) *liveServer {
	w.t.Helper()
	m := w.machine("")
	if m.extraEnv = []string{"CAIRN_SECRET=" + serverSecret, "CAIRN_WORKSPACE="}; filepath.IsAbs(m.store) {
		m.sh("mkdir -p " + m.store)
	}
	s := &liveServer{db: db, livePod: &livePod{logFile: filepath.Join(m.home, "log")}}
	s.process = &process{machine: m, cmd: m.command(m.t.Context(), binary, slices.Concat([]string{"serve", "--listen", "0", "--db", string(db), "--log-file", s.logFile}, args)...)}
	s.cmd.Stdout, s.cmd.Stderr, s.cmd.WaitDelay, s.cmd.SysProcAttr.Setsid = &s.stdout, &s.stderr, time.Second, true
	s.launch()
	s.url, s.admin = fmt.Sprint("http://", s.awaitLog("listening")["address"]), s.token("admin", "")
	return s
}

// restart starts the server again at the same address, once it has been killed or stopped.
func (s *liveServer) restart(args ...string) *liveServer {
	s.t.Helper()
	return s.serve(s.db, append([]string{"--listen", strings.TrimPrefix(s.url, "http://")}, args...)...)
}

func (s *liveServer) shutDown() {
	s.t.Helper()
	s.signal(syscall.SIGTERM)
	s.wantExit(exitDone)
}

// token makes one with the secret. An empty workspace is all of them.
func (s *liveServer) token(scope, workspace string, args ...string) string {
	s.t.Helper()
	if args = append([]string{"token", "create", "--scope", scope}, args...); workspace != "" {
		args = append(args, "--workspace", workspace)
	}
	return answer[struct{ Token string }](s.start(args...), exitDone).Token
}

// api calls a route, such as "GET /api/projects", as an admin. A body is sent as JSON unless it is a string or nil.
func (s *liveServer) api(route string, body any) reply { return s.apiAs(s.admin, route, body) }

func (s *liveServer) apiAs(token, route string, body any) reply {
	text, isText := body.(string)
	if !isText && body != nil {
		encoded, _ := json.Marshal(body)
		text = string(encoded)
	}
	return s.callAs("Bearer "+token, route, text)
}

// reporting returns a machine that saves to the world's store, and whose pod reports to the server.
func (s *liveServer) reporting(script string) *machine {
	s.t.Helper()
	m := s.world.machine(script)
	m.extraEnv = []string{"CAIRN_SERVER=" + s.url, "CAIRN_TOKEN=" + s.token("write", workspaceName)}
	return m
}

// sandbox returns a machine whose store is the server. It has no credential for the bucket.
func (s *liveServer) sandbox(script string) *machine {
	s.t.Helper()
	m := s.reporting(script)
	m.extraEnv = append(m.extraEnv, "CAIRN_STORE="+s.url, "AWS_ACCESS_KEY_ID=none", "AWS_SECRET_ACCESS_KEY=none")
	return m
}

func (s *liveServer) awaitAttached() {
	s.t.Helper()
	eventually(s.t, "the pod to attach", func() bool { return strings.Contains(s.api("GET "+project, nil).body, `"attached":true`) })
}

// cloneURL returns the workspace's clone address, with a token in it.
func (s *liveServer) cloneURL(token string) string {
	return strings.Replace(s.url, "://", "://x:"+token+"@", 1) + project + "/git"
}

func TestRollbackReachesALivePodThroughTheServer(t *testing.T) {
	onBothDatabases(t, func(t *testing.T, s *liveServer) {
		m := s.sandbox("echo 1 >f")
		m.pod()
		s.awaitAttached()
		m.sh("echo 2 >f")
		done := replied[struct {
			changed
			Via string
		}](t, s.api("POST "+project+"/checkpoints/1/rollback", nil), http.StatusOK)
		wantEqual(t, "via", done.Via, "pod")
		wantEqual(t, "safety", done.Safety, 2)
		m.wantOutput("cat f", "1")
		s.world.machine("").wantOutput("git clone -q "+s.cloneURL(s.admin)+" . && git show HEAD~:f", "2")
	})
}
