package merge

import (
	"crypto/sha256"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/cairn-workspaces/cairn/internal/listing"
	"github.com/cairn-workspaces/cairn/internal/pack"
)

type node = listing.Node

var everything = Rules{Deps: true, State: true, Git: true}

func file(name, content string) *node {
	return &node{Name: name, Kind: listing.File, Mode: 0o644, Hash: sha256.Sum256([]byte(content))}
}

func dir(name string, children ...*node) *node {
	slices.SortFunc(children, func(a, b *node) int { return strings.Compare(a.Name, b.Name) })
	return &node{Name: name, Kind: listing.Dir, Mode: 0o755, Children: children}
}

func top(children ...*node) *node { return dir("", children...) }

func as(class pack.Class, n *node) *node {
	n = listing.Rewrite(top(n), func(n *node) *node {
		n = new(*n)
		n.Class = class
		return n
	})
	return n.Children[0]
}

func dump(tree *node) (text string) {
	for path, n := range tree.All() {
		text += fmt.Sprintf("%s %v %o %.6s\n", path, n.Kind, n.Mode, n.Hash)
	}
	return text
}

func paths(conflicts []Conflict) string {
	var list []string
	for _, conflict := range conflicts {
		list = append(list, conflict.Path)
	}
	return strings.Join(list, " ")
}

func TestTrees(t *testing.T) {
	deps := func(children ...*node) *node { return as(pack.Deps, dir("deps", children...)) }
	database := func(content string) *node {
		n := file("db", content)
		n.Flags = listing.Database
		return n
	}
	a, b, ourA, theirA, theirB := file("a", "1"), file("b", "1"), file("a", "o"), file("a", "t"), file("b", "t")
	for name, c := range map[string]struct {
		base, ours, theirs, want *node
		conflicts                string
	}{
		"different files":        {top(dir("d", a, b)), top(dir("d", ourA, b)), top(dir("d", a, theirB)), top(dir("d", ourA, theirB)), ""},
		"the same change":        {top(a), top(theirA), top(file("a", "t")), top(theirA), ""},
		"both add a directory":   {top(), top(dir("d", a)), top(dir("d", b)), top(dir("d", a, b)), ""},
		"each deletes a file":    {top(a, b), top(a), top(b), top(), ""},
		"one file":               {top(a, b), top(ourA, b), top(theirA, theirB), top(ourA, theirB), "a"},
		"deleted and edited":     {top(a), top(), top(theirA), top(), "a"},
		"in a deleted directory": {top(dir("d", a)), top(dir("d", a, b)), top(), top(dir("d", b)), ""},
		"a file for a directory": {top(dir("a", b)), top(dir("a", theirB)), top(a), top(dir("a", theirB)), "a"},
		"deps are a whole":       {top(deps(a, b)), top(deps(ourA, b)), top(deps(a, theirB)), top(deps(ourA, b)), "deps"},
		"a database is a whole": {
			top(database("1")), top(database("1"), file("db-wal", "o")), top(database("t")), top(database("1"), file("db-wal", "o")), "db",
		},
	} {
		merged, conflicts := Trees(c.base, c.ours, c.theirs, everything)
		if dump(merged) != dump(c.want) || paths(conflicts) != c.conflicts {
			t.Errorf("%s: got conflicts %q and\n%swant %q and\n%s", name, paths(conflicts), dump(merged), c.conflicts, dump(c.want))
		}
	}
}

// mutate returns a directory that differs from old, which may be nil, at random.
func mutate(r *rand.Rand, name string, old *node, depth int) *node {
	var children []*node
	for _, name := range []string{"a", "a.b", "a-", "b\xff"} {
		child := old.Child(name)
		switch roll := r.IntN(8); {
		case roll < 3:
		case roll == 3:
			child = nil
		case roll < 6 || depth == 0:
			child = file(name, fmt.Sprint(r.IntN(4)))
		default:
			child = mutate(r, name, child, depth-1)
		}
		if child != nil {
			children = append(children, child)
		}
	}
	return dir(name, children...)
}

func TestNoChangeIsLost(t *testing.T) {
	r := rand.New(rand.NewPCG(2, 2))
	for round := range 1000 {
		rules := everything
		rules.Now = int64(round % 2)
		base := mutate(r, "", nil, 2)
		ours, theirs := mutate(r, "", base, 2), mutate(r, "", base, 2)
		merged, conflicts := Trees(base, ours, theirs, rules)
		for _, side := range []*node{ours, theirs} {
			for change := range listing.Diff(base, side) {
				excused := side == theirs && slices.ContainsFunc(conflicts, func(c Conflict) bool { return listing.Within(change.Path, c.Path) })
				if !excused && change.New.IsFile() && change.Weight() == listing.Changed && !listing.SameContent(merged.Find(change.Path), change.New) {
					t.Fatalf("the change to %q is lost, with conflicts at %q", change.Path, paths(conflicts))
				}
			}
		}
		if alone, conflicts := Trees(base, base, theirs, rules); conflicts != nil || dump(alone) != dump(theirs) {
			t.Fatalf("their changes alone have conflicts at %q, or are lost", paths(conflicts))
		}
		rules.Prefer = Theirs
		if _, conflicts := Trees(base, ours, theirs, rules); conflicts != nil {
			t.Fatalf("preferring theirs leaves conflicts at %q", paths(conflicts))
		}
	}
}
