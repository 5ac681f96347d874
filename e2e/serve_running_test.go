package e2e

import (
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
)

// serveWith starts a server with no settings but those given.
func (w *world) serveWith(env []string, args ...string) *liveServer {
	w.t.Helper()
	m := w.machine("")
	m.extraEnv = append([]string{"CAIRN_WORKSPACE="}, env...)
	s := &liveServer{livePod: &livePod{logFile: filepath.Join(m.home, "log")}}
	s.process = &process{machine: m, cmd: m.command(m.t.Context(), "sh", slices.Concat([]string{"-c", `exec cairn serve "$@" >"$HOME/out" 2>"$HOME/log"`, "sh"}, args)...)}
	s.cmd.SysProcAttr.Setsid = true
	s.launch()
	s.url, s.admin = fmt.Sprint("http://", s.awaitLog("listening")["address"]), s.token("admin", "")
	return s
}

func TestServerStartsWithNoSettings(t *testing.T) {
	t.Parallel()
	s := newWorld(t).serveWith([]string{"CAIRN_STORE="}, "--listen", "0")
	wantContains(t, s.url, "http://127.0.0.1:")
	eventually(t, "the greeting", func() bool { return strings.Contains(s.sh("cat ../out"), "eyJ") })
	wantContains(t, s.sh("cat ../out"), s.url, "admin token")
	s.sh("echo 1 >f; cairn -w mine checkpoint")
	s.expect(s.sh(`grep -o 'eyJ[A-Za-z0-9._-]*' ../out | head -1`), http.StatusOK, "GET /api/projects", nil).has("projects.*.name=[mine]")
	s.ok("GET /api/projects/mine/checkpoints/1", nil)
	s.wantOutput("find ../.local/share/cairn/server -perm -004", "")
	s.shutDown()

	for _, args := range [][]string{{"--db", "mysql://x"}, {"--db", "postgres://127.0.0.1:1/x"}, {"--tls-cert", "none"}, {"--rate", "0"}, {"--public-url", "x"}, {"--listen", "x"}} {
		s.fails("INVALID", append([]string{"serve", "--listen", "0"}, args...)...)
	}
}

func TestServerSpeaksTLS(t *testing.T) {
	t.Parallel()
	w, lender := newWorld(t), httptest.NewTLSServer(nil) // it has a certificate for loopback
	lender.Close()
	key, err := x509.MarshalPKCS8PrivateKey(lender.TLS.Certificates[0].PrivateKey)
	must(t, err)
	file := filepath.Join(w.base, "tls.pem")
	must(t, os.WriteFile(file, append(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: lender.Certificate().Raw}), pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key})...), 0o600))
	s := w.serve(w.sqlite(), "--tls-cert", file, "--tls-key", file)
	wantEqual(t, "plain HTTP", s.api("GET /healthz", nil).status == http.StatusOK, false)
	s.url = strings.Replace(s.url, "http", "https", 1)
	m := s.sandbox("echo 1 >f")
	m.extraEnv = append(m.extraEnv, "SSL_CERT_FILE="+file)
	m.wantRoundTrip()
}

// begin sends the start of a PUT, whose rest is the caller's to send.
func (s *liveServer) begin(path string, size int) net.Conn {
	s.t.Helper()
	conn, err := net.Dial("tcp", strings.TrimPrefix(s.url, "http://"))
	must(s.t, err)
	s.t.Cleanup(func() { _ = conn.Close() })
	fmt.Fprintf(conn, "PUT %s HTTP/1.1\r\nHost: x\r\nAuthorization: Bearer %s\r\nContent-Length: %d\r\n\r\n", path, s.admin, size)
	return conn
}

func (s *liveServer) awaitInFlight(requests int) {
	s.t.Helper()
	eventually(s.t, "requests in flight", func() bool {
		return strings.Contains(s.api("GET /metrics", nil).body, fmt.Sprintf("cairn_server_requests_in_flight %d\n", requests+1))
	})
}

func TestLimitsHoldUpOnlyWhoeverPassesThem(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	strict := w.serve(w.sqlite(), "--rate", "1", "--max-upload", "1kB")
	strict.expect(strict.admin, http.StatusRequestEntityTooLarge, "PUT /api/store/upload?name=shop/archives/x", strings.Repeat("x", 2000)).has("code=TOO_LARGE")
	strict.expect(strict.admin, http.StatusRequestEntityTooLarge, "POST /api/store/link?name=shop/archives/x&size=99999999", nil)
	eventually(t, "a refusal", func() bool { return strict.api("GET /api/tokens/self", nil).Code == "RATE_LIMITED" })
	strict.expect(strict.token("read", ""), http.StatusOK, "GET /api/tokens/self", nil)

	s := w.serve(w.sqlite())
	status := make([]byte, 12)
	_, err := io.ReadFull(s.begin("/api/store/object?name=shop/packs/huge", 33<<20), status)
	must(t, err)
	wantEqual(t, "a pack that is too large", string(status), "HTTP/1.1 413")
	for i := range 8 {
		s.begin(fmt.Sprint("/api/store/object?name=slow/packs/", i), 32<<20)
	}
	s.awaitInFlight(8)
	m := s.sandbox("")
	m.write("large.bin", noise(1, 3<<20))
	m.wantRoundTrip()
	wantContains(t, s.ok("GET /metrics", nil).body, `cairn_server_request_duration_seconds_count{route="PUT /api/store/object",status="413"} 1`,
		`route="PUT /api/store/object",status="200"`, "cairn_server_store_requests_total")
}

func TestOneTokenHasOnlySoManyStreams(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	s := w.serve(w.sqlite())
	w.machine("echo 1 >f").checkpoint()
	watch := func(token string) *http.Response {
		request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, s.url+project+"/events", nil)
		must(t, err)
		request.Header.Set("Authorization", "Bearer "+token)
		response, err := http.DefaultClient.Do(request)
		must(t, err)
		return response
	}
	greedy := s.token("read", "")
	var last *http.Response
	for range 200 {
		last = watch(greedy)
		wantEqual(t, "status", last.StatusCode, http.StatusOK)
	}
	wantEqual(t, "one more", watch(greedy).StatusCode, http.StatusTooManyRequests)
	wantEqual(t, "another token's", watch(s.admin).StatusCode, http.StatusOK)
	must(t, last.Body.Close())
	eventually(t, "room for another", func() bool { return watch(greedy).StatusCode == http.StatusOK })
}

func TestAPodThatLeavesIsNoServerError(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	s := w.serve(w.sqlite())
	pod := s.reporting("echo 1 >f").pod()
	s.awaitAttached()
	pod.stop(0)
	eventually(t, "its wait is counted", func() bool {
		return strings.Contains(s.ok("GET /metrics", nil).body, `/commands",status="499"`)
	})
}

func TestShutdownFinishesWhatIsInFlight(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	s := w.serve(w.sqlite(), "--stop-timeout", "1h")
	s.sandbox("echo 1 >f").pod()
	s.awaitAttached()
	next, conn := s.events(s.admin, ""), s.begin("/api/store/object?name=shop/late", 2)
	s.awaitInFlight(3)
	s.signal(syscall.SIGTERM)
	wantEqual(t, "the stream ends", next(), "")
	fmt.Fprint(conn, "ok")
	answer, err := io.ReadAll(conn)
	must(t, err)
	wantContains(t, string(answer), "200 OK")
	s.wantExit(exitDone)
}

func TestServerOutlivesItsDatabase(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	s := w.serve(w.postgres())
	m := s.reporting("echo 0 >f")
	m.pod()
	s.awaitAttached()
	must(t, postgres.SetReachable(string(s.db), false))
	s.expect(s.admin, http.StatusServiceUnavailable, "GET "+project, nil).has("code=UNAVAILABLE")
	s.expect("", http.StatusOK, "GET /healthz", nil)
	m.turns("echo 1 >f")
	must(t, postgres.SetReachable(string(s.db), true))
	eventually(t, "the missed report", func() bool { return s.rows(workspaceName) == "2 to 2" })
	eventually(t, "a command to reach the pod", func() bool { return strings.Contains(s.api("POST "+project+"/checkpoints", nil).body, `"via":"pod"`) })
}
