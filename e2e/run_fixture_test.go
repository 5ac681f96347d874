package e2e

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/cairn-workspaces/cairn/internal/store/s3test"
)

const podToken = "s3cr3t-t0ken"

// podEnv makes a pod quick to act and slow to give up, and leaves saving to the test.
// Flags override it.
var podEnv = []string{
	"CAIRN_TOKEN=" + podToken, "CAIRN_LISTEN=0", "CAIRN_LOG_LEVEL=debug", "CAIRN_RETRY=200ms", "CAIRN_AUTOSAVE=1h", "CAIRN_AUTOSAVE_STATE=1h",
	"CAIRN_PATIENCE=1m", "CAIRN_STOP_TIMEOUT=1m", "CAIRN_SAVE_BUDGET=1m", "CAIRN_ARCHIVE_BUDGET=1m",
}

// livePod is a run of `cairn run`.
type livePod struct {
	*process
	logFile string
}

// podCommand readies a pod, for a test that changes how it is started.
func (m *machine) podCommand(args ...string) *livePod {
	m.t.Helper()
	if filepath.IsAbs(m.store) { // a pod takes a store that is missing for a volume that is not mounted
		m.sh("mkdir -p " + m.store)
	}
	p := &livePod{logFile: filepath.Join(m.home, fmt.Sprint("log-", time.Now().UnixNano()))}
	p.process = &process{machine: m, cmd: m.command(m.t.Context(), binary, append([]string{"--json", "-C", m.dir, "run", "--log-file", p.logFile}, args...)...)}
	p.cmd.Env = slices.Concat(podEnv, p.cmd.Env)
	p.cmd.Stdout, p.cmd.Stderr, p.cmd.WaitDelay, p.cmd.SysProcAttr.Setsid = &p.stdout, &p.stderr, time.Second, true
	return p
}

func (p *livePod) launch() *livePod {
	p.t.Helper()
	must(p.t, p.cmd.Start())
	p.t.Cleanup(func() {
		if p.cmd.ProcessState == nil {
			_ = syscall.Kill(-p.cmd.Process.Pid, syscall.SIGKILL)
			p.wait()
		}
		if p.t.Failed() {
			p.t.Logf("%s:\n%s%s", p.dir, p.logText(), &p.stderr)
		}
	})
	return p
}

// pod starts one, and waits until it is ready.
func (m *machine) pod(args ...string) *livePod {
	m.t.Helper()
	return m.podCommand(args...).launch().ready()
}

// wrap runs a script under a pod.
func (m *machine) wrap(script string, args ...string) *livePod {
	m.t.Helper()
	return m.podCommand(append(args, "--", "sh", "-c", script)...).launch()
}

func (p *livePod) ready() *livePod {
	p.t.Helper()
	p.awaitLog("ready")
	eventually(p.t, "/readyz", func() bool { return p.call("GET /readyz", "").status == http.StatusOK })
	return p
}

func (p *livePod) signal(signal syscall.Signal) {
	p.t.Helper()
	must(p.t, p.cmd.Process.Signal(signal))
}

// pause returns once the pod stands still.
func (p *livePod) pause() {
	p.t.Helper()
	p.signal(syscall.SIGSTOP)
	_, err := syscall.Wait4(p.cmd.Process.Pid, nil, syscall.WUNTRACED, nil)
	must(p.t, err)
}

// stop sends SIGTERM, and returns the last checkpoint.
func (p *livePod) stop(exit int) checkpoint {
	p.t.Helper()
	p.signal(syscall.SIGTERM)
	return answer[checkpoint](p.process, exit)
}

func (p *livePod) wantExit(exit int) {
	p.t.Helper()
	wantEqual(p.t, "exit code", p.wait(), exit)
}

func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !holds(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("waited in vain for %s", what)
		}
	}
}

func (m *machine) awaitFile(name string) {
	m.t.Helper()
	eventually(m.t, name, func() bool { _, err := os.Lstat(m.path(name)); return err == nil })
}

// awaitStored waits until a cold start gives what the directory holds.
func (m *machine) awaitStored() {
	m.t.Helper()
	want := fmt.Sprint(m.tree())
	eventually(m.t, "an autosave", func() bool { return fmt.Sprint(m.cold().tree()) == want })
}

func (p *livePod) logText() string {
	text, _ := os.ReadFile(p.logFile) // it may not be there yet
	return string(text)
}

// logged returns the lines of the log whose message starts so.
func (p *livePod) logged(message string) (lines []map[string]any) {
	p.t.Helper()
	for text := range strings.Lines(p.logText()) {
		var line map[string]any
		if strings.HasSuffix(text, "\n") {
			must(p.t, json.Unmarshal([]byte(text), &line))
		}
		if msg, _ := line["msg"].(string); strings.HasPrefix(msg, message) {
			lines = append(lines, line)
		}
	}
	return lines
}

func (p *livePod) awaitLog(message string) map[string]any {
	p.t.Helper()
	eventually(p.t, "the log to say "+message, func() bool {
		failed := len(p.logged("failed")) > 0
		found := len(p.logged(message)) > 0
		wantEqual(p.t, "it failed before it said "+message, failed && !found, false)
		return found
	})
	return p.logged(message)[0]
}

// reply is an answer of the pod's API.
type reply struct {
	failure
	status int
	body   string
}

type flushed struct {
	SHA        string     `json:"sha"`
	Tag        string     `json:"tag"`
	Checkpoint checkpoint `json:"checkpoint"`
}

func (p *livePod) call(route, body string) reply {
	return p.callAs("Bearer "+podToken, route, body)
}

// callAs gives the status 0 if there was no answer.
func (p *livePod) callAs(authorization, route, body string) (r reply) {
	method, path, _ := strings.Cut(route, " ")
	request, _ := http.NewRequestWithContext(p.t.Context(), method, fmt.Sprint("http://", p.awaitLog("listening")["address"], path), strings.NewReader(body))
	request.Header.Set("Authorization", authorization)
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return reply{body: err.Error()}
	}
	defer response.Body.Close()
	text, _ := io.ReadAll(response.Body)
	_ = json.Unmarshal(text, &r.failure) // not every answer is one
	r.status, r.body = response.StatusCode, string(text)
	return r
}

func replied[T any](t *testing.T, r reply, status int) (value T) {
	t.Helper()
	wantEqual(t, "the status of "+r.body, r.status, status)
	must(t, json.Unmarshal([]byte(r.body), &value))
	return value
}

func (p *livePod) flush(status int, body string) flushed {
	p.t.Helper()
	return replied[flushed](p.t, p.call("POST /agent/git-flush", body), status)
}

func (p *livePod) metric(name string) float64 {
	p.t.Helper()
	_, rest, found := strings.Cut(p.call("GET /metrics", "").body, "\ncairn_"+name+" ")
	wantEqual(p.t, "there is a metric "+name, found, true)
	value, err := strconv.ParseFloat(strings.Fields(rest)[0], 64)
	must(p.t, err)
	return value
}

func (p *livePod) awaitMetric(name string, value float64) {
	p.t.Helper()
	eventually(p.t, fmt.Sprint(name, " to be ", value), func() bool { return p.metric(name) == value })
}

// ownLine gives the machine a proxy that no other uses.
func (m *machine) ownLine() *s3test.Proxy {
	m.t.Helper()
	proxy, err := s3Server.NewProxy(s3test.Link{})
	must(m.t, err)
	m.t.Cleanup(proxy.Close)
	m.extraEnv = append(m.extraEnv, proxy.Env()...)
	return proxy
}

// withFallbackBucket sends archives to a second bucket, and returns what is in the path of each request to the first.
func (w *world) withFallbackBucket() (primary string) {
	w.t.Helper()
	bucket, err := s3Server.NewBucket()
	must(w.t, err)
	w.env = append(w.env, "CAIRN_FALLBACK_STORE=s3://"+bucket+"/spare")
	return "/" + strings.Split(w.store, "/")[2] + "/"
}

func messagesOf(log []checkpoint) (messages []string) {
	for _, row := range slices.Backward(log) {
		messages = append(messages, row.Message)
	}
	return messages
}
