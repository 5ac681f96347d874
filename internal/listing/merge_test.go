package listing

import (
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/cairn-workspaces/cairn/internal/pack"
)

func TestMerge(t *testing.T) {
	top := func(children ...*Node) *Node { return dir("", children...) }
	deps := func(children ...*Node) *Node {
		node := dir("deps", children...)
		node.Class = pack.Deps
		return node
	}
	database := func(content string) *Node {
		node := file("db", content)
		node.Flags = Database
		return node
	}
	a, b, ourA, theirA, theirB := file("a", "1"), file("b", "1"), file("a", "o"), file("a", "t"), file("b", "t")
	for name, c := range map[string]struct {
		base, ours, theirs, want *Node
		conflicts                string
	}{
		"different files":        {top(dir("d", a, b)), top(dir("d", ourA, b)), top(dir("d", a, theirB)), top(dir("d", ourA, theirB)), ""},
		"the same change":        {top(a), top(theirA), top(file("a", "t")), top(theirA), ""},
		"both add a directory":   {top(), top(dir("d", a)), top(dir("d", b)), top(dir("d", a, b)), ""},
		"each deletes a file":    {top(a, b), top(a), top(b), top(), ""},
		"one file":               {top(a, b), top(ourA, b), top(theirA, theirB), top(ourA, theirB), "a"},
		"deleted and edited":     {top(a), top(), top(theirA), top(), "a"},
		"in a deleted directory": {top(dir("d", a)), top(dir("d", a, b)), top(), top(dir("d", a, b)), "d"},
		"deps are a whole":       {top(deps(a, b)), top(deps(ourA, b)), top(deps(a, theirB)), top(deps(ourA, b)), "deps"},
		"a database is a whole": {
			top(database("1")), top(database("1"), file("db-wal", "o")), top(database("t")), top(database("1"), file("db-wal", "o")), "db",
		},
	} {
		merged, conflicts := Merge(c.base, c.ours, c.theirs)
		if wantTree(t, name, merged, nil, c.want, Stored); strings.Join(conflicts, " ") != c.conflicts {
			t.Errorf("%s: the conflicts are %q, want %q", name, conflicts, c.conflicts)
		}
	}
}

func TestMergeLosesNoChange(t *testing.T) {
	r := rand.New(rand.NewPCG(2, 2))
	asSource := func(node *Node) *Node {
		source := *node
		source.Class = pack.Source
		return &source
	}
	for range 500 {
		base := Rewrite(mutate(r, "", nil, 2), asSource)
		ours, theirs := Rewrite(mutate(r, "", base, 2), asSource), mutate(r, "", base, 2)
		merged, conflicts := Merge(base, ours, theirs)
		for _, side := range []*Node{ours, theirs} {
			for change := range Diff(base, side) {
				excused := false
				for _, conflict := range conflicts {
					excused = excused || side == theirs && Within(change.Path, conflict)
				}
				if !excused && change.New.IsFile() && change.Weight() == Changed && !SameContent(merged.Find(change.Path), change.New) {
					t.Fatalf("the change to %q is lost, with conflicts at %q", change.Path, conflicts)
				}
			}
		}
		if alone, conflicts := Merge(base, base, theirs); conflicts != nil || Distance(alone, theirs) == Changed {
			t.Fatalf("their changes alone have conflicts at %q, or are lost", conflicts)
		}
	}
}
