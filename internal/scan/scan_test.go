package scan

import (
	"os"
	"testing"
	"time"

	"github.com/cairn-workspaces/cairn/internal/fsys"
	"github.com/cairn-workspaces/cairn/internal/listing"
	"github.com/cairn-workspaces/cairn/internal/treetest"
)

func TestMain(m *testing.M) {
	treetest.Isolate()
	os.Exit(m.Run())
}

// Moving a directory leaves the stamps of those inside it as they were.
func TestAFileThatWasAwayWhenItWasReadIsFoundAgain(t *testing.T) {
	path, known := treetest.Dir(t), listing.Empty()
	root, err := fsys.OpenRoot(path)
	treetest.Must(t, err)
	defer root.Close()
	scan := func(afterWalk func()) {
		scanner, err := Start(t.Context(), root, Options{Root: path, Known: known, Haste: &Haste{}})
		treetest.Must(t, err)
		afterWalk()
		found, err := scanner.Read(t.Context(), nil)
		treetest.Must(t, err)
		known = found.Tree
	}
	treetest.Write(t, path, treetest.Files{"a/b/f": "1"})
	time.Sleep(3 * kernelTick)
	scan(func() {})
	treetest.Write(t, path, treetest.Files{"a/b/f": "22"})
	scan(func() { treetest.Must(t, root.Rename("a", "z")) })
	treetest.Must(t, root.Rename("z", "a"))
	if scan(func() {}); known.Find("a/b/f") == nil {
		t.Fatal("the listing lacks a/b/f")
	}
}
