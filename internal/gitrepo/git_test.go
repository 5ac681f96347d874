package gitrepo

import (
	"bytes"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

// isolate cuts this package and stock git off from the machine's configuration,
// and returns the new home directory.
func isolate(t testing.TB) string {
	for _, variable := range os.Environ() {
		if name, _, _ := strings.Cut(variable, "="); strings.HasPrefix(name, "GIT_") || name == "XDG_CONFIG_HOME" {
			t.Setenv(name, "") // so that it is put back afterwards
			must(t, os.Unsetenv(name))
		}
	}
	home := realPath(t.TempDir())
	t.Setenv("HOME", home)
	t.Setenv("GIT_CONFIG_NOSYSTEM", "1")
	return home
}

func tryGit(t testing.TB, dir, stdin string, args ...string) (stdout, stderr string, err error) {
	cmd := exec.CommandContext(t.Context(), "git", args...)
	var out, errOut bytes.Buffer
	cmd.Dir, cmd.Stdin, cmd.Stdout, cmd.Stderr = dir, strings.NewReader(stdin), &out, &errOut
	cmd.Env = append(os.Environ(), "GIT_AUTHOR_NAME=a", "GIT_AUTHOR_EMAIL=a@example.com", "GIT_COMMITTER_NAME=a", "GIT_COMMITTER_EMAIL=a@example.com")
	err = cmd.Run()
	return out.String(), errOut.String(), err
}

func gitWithInput(t testing.TB, dir, stdin string, args ...string) string {
	t.Helper()
	out, stderr, err := tryGit(t, dir, stdin, args...)
	if err != nil {
		t.Fatalf("git %q: %v\n%s", args, err, stderr)
	}
	return strings.TrimSuffix(out, "\n")
}

func git(t testing.TB, dir string, args ...string) string {
	t.Helper()
	return gitWithInput(t, dir, "", args...)
}

func initRepo(t testing.TB, dir string, options ...string) string {
	t.Helper()
	must(t, os.MkdirAll(dir, 0o755))
	git(t, dir, append([]string{"init", "-q", "--template=", "-b", "main"}, options...)...)
	return dir
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func writeFile(t testing.TB, path, content string) {
	t.Helper()
	must(t, os.MkdirAll(filepath.Dir(path), 0o755))
	must(t, os.WriteFile(path, []byte(content), 0o644))
}
