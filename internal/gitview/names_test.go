package gitview

import (
	"fmt"
	"strings"
	"testing"

	"github.com/cairn-workspaces/cairn/internal/listing"
	"github.com/cairn-workspaces/cairn/internal/treetest"
	"github.com/cairn-workspaces/cairn/internal/wire"
)

func TestMain(m *testing.M) {
	treetest.Isolate()
	m.Run()
}

// disguises returns names that git takes for its own on some disk, and near misses.
func disguises() (names []string) {
	for _, stem := range []string{
		".git", ".GIT", ".g\u200cit", "\ufeff.git", "git~1", "GIT~1", "git~2", "git",
		".gitmodules", ".GitModule\u200ds", "gitmod~1", "gi7eba~9", "gi7e~123", "~1000000",
		".gitattributes", "gitatt~4", "gi7d29~1", ".gitignore", "gitign~1", ".mailmap", "maba30~1",
	} {
		for _, form := range []string{"%s", "%s. ", "%s:stream", "%s\xff", "%s\uffffx", "%sx", "x%s", `x\%s`, `%s\x`} {
			names = append(names, fmt.Sprintf(form, stem))
		}
	}
	return names
}

func TestTheViewLeavesOutWhatFsckRejects(t *testing.T) {
	git := treetest.Git{T: t, Dir: t.TempDir()}
	git.Run("init", "--quiet", "--bare", "--template=")
	scratch, files := t.TempDir(), treetest.Files{}
	store := func(kind string, content string) (id wire.GitID) {
		treetest.Must(t, id.UnmarshalText([]byte(git.Feed(content, "hash-object", "-w", "--stdin", "-t", kind))))
		return id
	}
	blob := store("blob", "")

	// Each name and kind gets a tree of its own, and below it a directory of its
	// own, so that a complaint about either says whose it is.
	owners := map[*listing.Node][]wire.GitID{}
	add := func(tree string) wire.GitID {
		files[fmt.Sprint(len(files))] = tree
		return ObjectID("tree", []byte(tree))
	}
	for i, name := range disguises() {
		for _, kind := range []listing.Kind{listing.File, listing.Symlink, listing.Dir} {
			node := &listing.Node{Name: name, Kind: kind, GitID: blob}
			if kind == listing.Dir {
				node.GitID = add(fmt.Sprintf("100644 f%d\x00%s", i, blob[:]))
				owners[node] = append(owners[node], node.GitID)
			}
			whole := fmt.Sprintf("%o %s\x00%s", Mode(node), name, node.GitID[:])
			owners[node] = append(owners[node], add(whole))
			if view, _, err := Tree(&listing.Node{Children: []*listing.Node{node}}, nil); err != nil || Shows(node) != (string(view) == whole) {
				t.Fatalf("the view of the %s %q is %q, %v", kind, name, view, err)
			}
		}
	}
	treetest.Write(t, scratch, files)
	var paths strings.Builder
	for name := range files {
		fmt.Fprintf(&paths, "%s/%s\n", scratch, name)
	}
	git.Feed(paths.String(), "hash-object", "-w", "--stdin-paths", "--literally", "-t", "tree")

	_, complaints, _ := git.Try("", "fsck", "--strict", "--no-dangling")
	rejected := 0
	for node, ids := range owners {
		if strings.Contains(complaints, ids[0].String()) || strings.Contains(complaints, ids[len(ids)-1].String()) {
			if rejected++; Shows(node) {
				t.Errorf("the view has the %s %q, which git rejects", node.Kind, node.Name)
			}
		}
	}
	if rejected < 100 {
		t.Errorf("git rejects only %d:\n%s", rejected, complaints)
	}
}

func TestTheViewKeepsNearMisses(t *testing.T) {
	for _, name := range []string{".gitx", "x.git", "git~2", ".github", ".gitmodules", ".gitattributes", ".gitignore", "caf\xe9~", ".g\xffit", `a\b`} {
		if !Shows(&listing.Node{Name: name, Kind: listing.File}) {
			t.Errorf("%q is left out", name)
		}
	}
}
