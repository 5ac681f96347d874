package e2e

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/cairn-workspaces/cairn/internal/store/s3test"
	"github.com/cairn-workspaces/cairn/internal/treetest"
)

const (
	workspaceName = "shop"
	nobody        = 65534
)

// world is one test's store, with one workspace that all its machines name.
type world struct {
	t        *testing.T
	base     string
	store    string
	env      []string
	user     *syscall.Credential // nil for the test's own
	machines int
}

// baseEnv is the whole environment of a command, so that nothing of the
// developer's leaks in. Its S3 endpoint is the test server.
func baseEnv() []string {
	return append(s3test.Env(s3URL()),
		"PATH="+filepath.Dir(binary)+string(os.PathListSeparator)+os.Getenv("PATH"),
		"GIT_CONFIG_NOSYSTEM=1", "GIT_AUTHOR_NAME=Ada", "GIT_AUTHOR_EMAIL=ada@example.com",
		"GIT_COMMITTER_NAME=Ada", "GIT_COMMITTER_EMAIL=ada@example.com")
}

func s3URL() string {
	if s3Server == nil { // a test in a process of its own, which uses no bucket
		return "http://127.0.0.1:1"
	}
	return s3Server.URL()
}

// newWorld returns a world whose store is a directory.
func newWorld(t *testing.T) *world {
	t.Helper()
	// Not t.TempDir, which another user cannot enter.
	base, err := os.MkdirTemp("", "cairn-world-")
	must(t, err)
	t.Cleanup(func() {
		_ = exec.Command("chmod", "-R", "u+rwx", base).Run()
		must(t, os.RemoveAll(base))
	})
	base, err = filepath.EvalSymlinks(base)
	must(t, err)
	return &world{t: t, base: base, store: filepath.Join(base, "store"), env: baseEnv()}
}

// newUnprivilegedWorld returns a world in which permission bits count.
func newUnprivilegedWorld(t *testing.T) *world {
	t.Helper()
	w := newWorld(t)
	if os.Getuid() == 0 {
		w.user = &syscall.Credential{Uid: nobody, Gid: nobody}
		must(t, os.Chown(w.base, nobody, nobody))
	}
	return w
}

// newS3World returns a world whose store is a new bucket, behind a proxy.
func newS3World(t *testing.T) (*world, *s3test.Proxy) {
	t.Helper()
	w := newWorld(t)
	bucket, err := s3Server.NewBucket()
	must(t, err)
	proxy, err := s3Server.NewProxy(s3test.Link{})
	must(t, err)
	t.Cleanup(proxy.Close)
	w.store, w.env = "s3://"+bucket+"/agents", append(w.env, proxy.Env()...)
	return w, proxy
}

// machine is a working directory with local state of its own.
type machine struct {
	*world
	dir, home string
	extraEnv  []string
}

// machine returns a new machine whose directory holds what a script makes.
func (w *world) machine(script string) *machine {
	w.t.Helper()
	w.machines++
	home := filepath.Join(w.base, fmt.Sprint("machine", w.machines))
	m := &machine{world: w, home: home, dir: filepath.Join(home, "app")}
	m.sh(script)
	return m
}

// cold returns a new machine that has restored the workspace.
func (w *world) cold(args ...string) *machine {
	w.t.Helper()
	m := w.machine("")
	m.restore(args...)
	return m
}

// stateDir is where the machine's local state goes by default.
func (m *machine) stateDir() string { return filepath.Join(m.home, ".local", "state", "cairn") }

func (m *machine) path(name string) string { return filepath.Join(m.dir, name) }

func (m *machine) command(ctx context.Context, program string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, program, args...)
	cmd.Dir = m.base
	cmd.Env = slices.Concat(m.env, []string{"HOME=" + m.home, "CAIRN_STORE=" + m.store, "CAIRN_WORKSPACE=" + workspaceName}, m.extraEnv)
	cmd.SysProcAttr = &syscall.SysProcAttr{Credential: m.user}
	return cmd
}

func (m *machine) shell(ctx context.Context, script string) *exec.Cmd {
	return m.command(ctx, "/bin/sh", "-ec", `umask 022; mkdir -p "$0"; cd "$0"; `+script, m.dir)
}

// sh runs a script in the directory, and returns its output less the last newline.
func (m *machine) sh(script string) string {
	m.t.Helper()
	output, err := m.shell(m.t.Context(), script).CombinedOutput()
	if err != nil {
		m.t.Fatalf("%s: %v\n%s", script, err, output)
	}
	return strings.TrimSuffix(string(output), "\n")
}

func (m *machine) wantOutput(script, want string) {
	m.t.Helper()
	if got := m.sh(script); got != want {
		m.t.Fatalf("%s printed\n%s\nwant\n%s", script, got, want)
	}
}

var must = treetest.Must

func wantEqual[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Fatalf("%s: got %v, want %v", what, got, want)
	}
}

func wantList(t *testing.T, what string, got []string, want ...string) {
	t.Helper()
	if !slices.Equal(got, want) {
		t.Fatalf("%s: got %q, want %q", what, got, want)
	}
}

func wantContains(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Fatalf("%q is not in:\n%s", part, text)
		}
	}
}

func wantAtMost(t *testing.T, what string, got, limit int64) {
	t.Helper()
	if got > limit {
		t.Fatalf("%s: got %d, want at most %d", what, got, limit)
	}
}
