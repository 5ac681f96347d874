package gitrules

import (
	"strings"
	"testing"

	"github.com/cairn-workspaces/cairn/internal/treetest"
)

var must = treetest.Must

func TestMain(m *testing.M) {
	treetest.Isolate()
	m.Run()
}

// git has its home inside the repository, where a test can put the user's own rules.
func git(t testing.TB, dir string) treetest.Git {
	return treetest.Git{T: t, Dir: dir, Env: []string{"HOME=" + dir + "/.git/home"}}
}

func newRepo(t testing.TB) string {
	dir := t.TempDir()
	git(t, dir).Run("init", "-q", "--template=")
	return dir
}

func nulFields(out string) []string {
	fields := strings.Split(out, "\x00")
	return fields[:len(fields)-1]
}
