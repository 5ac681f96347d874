package patch

import (
	"testing"

	"github.com/cairn-workspaces/cairn/internal/treetest"
)

var must = treetest.Must

func TestMain(m *testing.M) {
	treetest.Isolate()
	m.Run()
}

func git(t testing.TB, dir string) treetest.Git { return treetest.Git{T: t, Dir: dir} }
