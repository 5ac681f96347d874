package gitview

import (
	"slices"
	"testing"

	"github.com/cairn-workspaces/cairn/internal/listing"
	"github.com/cairn-workspaces/cairn/internal/treetest"
)

func TestTheAttributeBlockMarksJustThePointers(t *testing.T) {
	pointers := []string{"!a.png", "#a.png", "*.png", "[id].png", "a b.png", "a\n.png", `"a".png`, `a\.png`, "caf\xe9.png", "end.png "}
	others := []string{"i.png", "a.png", "end.png", "sub/*.png"}
	const own = "*.png -filter" // with no newline at its end
	dir := &listing.Node{Children: []*listing.Node{{Name: attributesFile, Kind: listing.File}}}
	for _, name := range pointers {
		dir.Children = append(dir.Children, &listing.Node{Name: name, Kind: listing.File, Flags: listing.Pointer})
	}
	slices.SortFunc(dir.Children, func(a, b *listing.Node) int { return listing.Compare(a.Name, b.Name) })
	_, attributes, err := Tree(dir, func(*listing.Node) ([]byte, error) { return []byte(own), nil })
	treetest.Must(t, err)

	git := treetest.Git{T: t, Dir: t.TempDir()}
	git.Run("init", "--quiet", "--template=")
	treetest.Write(t, git.Dir, treetest.Files{attributesFile: string(attributes)})
	answers := git.Fields(slices.Concat([]string{"check-attr", "-z", "filter", "--"}, pointers, others)...)
	if len(answers) != 3*(len(pointers)+len(others)) {
		t.Fatalf("git says %q", answers)
	}
	for answer := range slices.Chunk(answers, 3) {
		if (answer[2] == "lfs") != slices.Contains(pointers, answer[0]) {
			t.Errorf("%q has the filter %q under\n%s", answer[0], answer[2], attributes)
		}
	}
}
