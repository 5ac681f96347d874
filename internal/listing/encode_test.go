package listing

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
)

func TestRoundTrips(t *testing.T) {
	r, old := rand.New(rand.NewPCG(1, 1)), Empty()
	for range 300 {
		now := mutate(r, "", old, 3)
		changes := slices.Collect(Diff(old, now))
		if !slices.IsSortedFunc(changes, func(a, b Change) int { return Compare(a.Path, b.Path) }) {
			t.Fatalf("the changes are out of order: %v", changes)
		}
		before := dump(old, Local)
		applied, err := Apply(old, changes)
		wantTree(t, "the applied diff", applied, err, now, Local)
		for _, stamps := range []Form{Stored, Local} {
			decoded, err := Decode(old, Encode(old, now, stamps), stamps)
			wantTree(t, "the decoded delta", decoded, err, now, stamps)
			assembled, err := throughShards(now, stamps)
			wantTree(t, "the assembled tree", assembled, err, now, stamps)
		}
		if dump(old, Local) != before {
			t.Fatal("the old tree was changed")
		}
		old = now
	}
}

func throughShards(tree *Node, stamps Form) (*Node, error) {
	var shards [][]Change
	for records := range Shards(tree, stamps) {
		changes, err := Records(nil, records, stamps, new(Budget))
		if err != nil {
			return nil, err
		}
		shards = append(shards, changes)
	}
	return Assemble(shards)
}

func TestAnEditChangesOneShard(t *testing.T) {
	shardsOf := func(tree *Node) map[string]bool {
		shards := map[string]bool{}
		for records := range Shards(tree, Stored) {
			shards[string(records)] = true
		}
		return shards
	}
	var files []*Node
	for i := range 6000 {
		files = append(files, file(fmt.Sprint("file", i), "a"))
	}
	tree := dir("", files...)
	before := shardsOf(tree)
	for _, change := range []Change{{Path: "file3000", New: file("file3000", "b")}, {Path: "a", New: file("a", "b")}, {Path: "file17"}} {
		edited, err := Apply(tree, []Change{change})
		if err != nil {
			t.Fatal(err)
		}
		fresh := 0
		for shard := range shardsOf(edited) {
			if !before[shard] {
				fresh++
			}
		}
		if fresh != 1 || len(before) < 6 {
			t.Errorf("a change to %s made %d of %d shards new", change.Path, fresh, len(before))
		}
	}
	if assembled, err := throughShards(tree, Stored); err != nil || Distance(assembled, tree) != Unseen {
		t.Errorf("the shards do not add up to the tree: %v", err)
	}
}

func TestSmallEditOfAHugeFileMakesASmallRecord(t *testing.T) {
	content := strings.Repeat("abcdefgh", 1000)
	old, now := dir("", file("f", content)), dir("", file("f", content[:4000]+"X"+content[4000:]))
	records := Encode(old, now, Stored)
	decoded, err := Decode(old, records, Stored)
	if err != nil || !sameStored(decoded.Child("f"), now.Child("f")) || len(records) > 200 {
		t.Errorf("the record has %d bytes, and decodes with %v", len(records), err)
	}
}
