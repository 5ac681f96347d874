package gitrepo

import (
	"os"
	"strings"
	"testing"

	"github.com/cairn-workspaces/cairn/internal/treetest"
)

var must = treetest.Must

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

func git(t testing.TB, dir string) treetest.Git {
	return treetest.Git{T: t, Dir: dir, Env: []string{"GIT_AUTHOR_NAME=a", "GIT_AUTHOR_EMAIL=a@example.com", "GIT_COMMITTER_NAME=a", "GIT_COMMITTER_EMAIL=a@example.com"}}
}

func initRepo(t testing.TB, dir string, options ...string) string {
	t.Helper()
	must(t, os.MkdirAll(dir, 0o755))
	git(t, dir).Run(append([]string{"init", "-q", "--template=", "-b", "main"}, options...)...)
	return dir
}
