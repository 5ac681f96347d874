package apply

import (
	"os"
	"testing"

	"github.com/cairn-workspaces/cairn/internal/fsys"
	"github.com/cairn-workspaces/cairn/internal/listing"
	"github.com/cairn-workspaces/cairn/internal/scan"
	"github.com/cairn-workspaces/cairn/internal/treetest"
)

// A kill before the change is announced must leave nothing that a save would take for an edit.
func TestReadOnlyDirectoriesStaySoWhileStaging(t *testing.T) {
	open := func(files treetest.Files) (string, fsys.Dir, *listing.Node) {
		path := treetest.Dir(t)
		treetest.Write(t, path, files)
		for _, dir := range []string{path + "/a/b/c", path + "/a/b"} {
			treetest.Must(t, os.Chmod(dir, 0o555))
			t.Cleanup(func() { _ = os.Chmod(dir, 0o755) })
		}
		root, err := fsys.OpenRoot(path)
		treetest.Must(t, err)
		t.Cleanup(root.Close)
		scanner, err := scan.Start(t.Context(), root, scan.Options{Root: path, Known: listing.Empty()})
		treetest.Must(t, err)
		found, err := scanner.Read(t.Context(), nil)
		treetest.Must(t, err)
		return path, root, found.Tree
	}
	path, root, from := open(treetest.Files{"a/b/c/f": "old", "a/b/gone": ""})
	source, _, to := open(treetest.Files{"a/b/c/f": "new", "a/b/c/d/g": "more"})
	_, err := Run(t.Context(), Options{
		Root: root, RootPath: path, From: from, To: to,
		Copy: func(_ int, name string, _ *listing.Node, into fsys.File) error {
			content, err := os.ReadFile(source + "/" + name)
			if err == nil {
				_, err = into.WriteAt(content, 0)
			}
			return err
		},
		BeforeChange: func() error {
			for _, dir := range []string{"a/b", "a/b/c"} {
				if info, _ := root.Stat(dir); info.Mode&0o777 != 0o555 {
					t.Errorf("%s has the mode %o", dir, info.Mode)
				}
			}
			return nil
		},
	})
	treetest.Must(t, err)
	treetest.Equal(t, "the directory", treetest.Snapshot(t, path), treetest.Snapshot(t, source))
}
