package snapshot

import (
	"slices"
	"testing"
	"time"

	"github.com/cairn-workspaces/cairn/internal/listing"
	"github.com/cairn-workspaces/cairn/internal/scan"
)

func dir(name string, mtime int64, children ...*listing.Node) *listing.Node {
	return &listing.Node{Name: name, Kind: listing.Dir, MTime: mtime, Children: children}
}

// A path that keeps moving can be missed by two scans in a row. These are the traces it leaves.
func TestTracesOfAMovingPathCount(t *testing.T) {
	start := time.Unix(1000, 0)
	for name, c := range map[string]struct {
		seen, found *listing.Node
		hot         map[string]bool
		want        []string
	}{
		"an mtime, after a long stall":  {dir("a", 1), dir("a", 2), nil, []string{"a/"}},
		"an mtime too young to move":    {dir("a", start.UnixNano()), dir("a", start.UnixNano()), nil, []string{"a/"}},
		"a cold directory in a hot one": {dir("a", 1, dir("d", 1)), dir("a", 2), map[string]bool{"": true, "a": true}, []string{"a/d/"}},
		"none":                          {dir("a", 1), dir("a", 1), nil, nil},
	} {
		f := &freezer{
			maker:  &maker{seen: dir("", 0, c.seen)},
			seenAt: moment{Time: start, look: 1}, scanned: moment{Time: start.Add(time.Minute), look: 2},
		}
		f.renamed = map[string]moment{"a": f.seenAt}
		if got := f.changes(&scan.Result{Tree: dir("", 0, c.found)}, c.hot); !slices.Equal(got, c.want) {
			t.Errorf("%s: the changes are %q, want %q", name, got, c.want)
		}
	}
}

func TestADirectoryThatLostAFileLosesItsStamp(t *testing.T) {
	file := &listing.Node{Name: "f", Kind: listing.File}
	tree := dir("", 0, dir("d", 1, file))
	tree.Child("d").Stamp.Inode = 1
	if d := without(tree, func(node *listing.Node) bool { return node == file }).Child("d"); len(d.Children) > 0 || d.Stamp != (listing.Stamp{}) {
		t.Fatalf("the directory is %+v", d)
	}
}
