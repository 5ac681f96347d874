package listing

import (
	"errors"
	"math/rand/v2"
	"path/filepath"
	"strings"
	"testing"

	"github.com/cairn-workspaces/cairn/internal/wire"
)

var sampleTree = dir("", dir("d", file("f", "ab.cd")), file("f", "a"), &Node{Name: "link", Kind: Symlink, Mode: 0o777, Target: "/", Size: 1})

// recordsOf encodes paths as they are given, each with the same node.
func recordsOf(node *Node, paths ...string) []byte {
	var e encoder
	for _, path := range paths {
		e.record(Change{Path: path, New: node})
	}
	return e.out
}

func hostileRecords() map[string][]byte {
	plain := file("", "a")
	with := func(change func(*Node)) []byte {
		node := file("", "ab")
		change(node)
		return recordsOf(node, "x")
	}
	return map[string][]byte{
		"parent":                recordsOf(plain, "../x"),
		"parent in the middle":  recordsOf(plain, "d/../../x"),
		"parent by shared text": recordsOf(plain, "d/.-", "d/.."),
		"absolute":              recordsOf(plain, "/x"),
		"empty":                 recordsOf(plain, ""),
		"empty name":            recordsOf(plain, "d//x"),
		"trailing slash":        recordsOf(plain, "d/"),
		"below a symlink":       recordsOf(plain, "link/x"),
		"below a file":          recordsOf(plain, "f/x"),
		"below a new file":      recordsOf(plain, "d", "d/x"),
		"below nothing":         recordsOf(plain, "e/x"),
		"twice":                 recordsOf(plain, "x", "x"),
		"backwards":             recordsOf(plain, "y", "x"),
		"too long":              recordsOf(nil, strings.Repeat(strings.Repeat("n", 1000)+"/", 40)+"x"),
		"too deep":              recordsOf(nil, strings.Repeat("d/", MaxDepth)+"x"),
		"no target":             recordsOf(&Node{Kind: Symlink}, "x"),
		"too large":             with(func(n *Node) { n.Size = MaxFileSize + 1 }),
		"too few pieces":        with(func(n *Node) { n.Size++ }),
		"unknown class":         with(func(n *Node) { n.Class = 3 }),
		"unknown flag":          with(func(n *Node) { n.Flags = 0x80 }),
	}
}

func TestHostileRecordsAreRefused(t *testing.T) {
	for name, records := range hostileRecords() {
		if _, err := Decode(sampleTree, records, Stored); !errors.Is(err, wire.ErrCorrupt) {
			t.Errorf("%s: got %v", name, err)
		}
	}
}

func TestAFloodOfOneRecordStopsAtTheSecond(t *testing.T) {
	records := recordsOf(nil, strings.Fields(strings.Repeat("x ", 1000))...)
	if changes, err := Records(nil, records, Stored, new(Budget)); !errors.Is(err, wire.ErrCorrupt) || len(changes) > 2 {
		t.Errorf("got %d changes, %v", len(changes), err)
	}
}

func TestShardsShareABudget(t *testing.T) {
	var budget Budget
	budget.spent.Store((2 * MaxPaths * recordCost) - recordCost - 1)
	_, first := Records(nil, recordsOf(nil, "x"), Stored, &budget)
	if _, second := Records(nil, recordsOf(nil, "y"), Stored, &budget); first != nil || !errors.Is(second, wire.ErrCorrupt) {
		t.Errorf("got %v, and then %v", first, second)
	}
}

func TestSetuidIsNotRestored(t *testing.T) {
	node := file("", "a")
	node.Mode = 0o6755
	if tree, err := Decode(Empty(), recordsOf(node, "x"), Stored); err != nil || tree.Child("x").Mode != 0o755 {
		t.Errorf("got %v, %v", tree, err)
	}
}

// formWith gives the form of records with or without stamps.
var formWith = map[bool]Form{false: Stored, true: Local}

func FuzzRecords(f *testing.F) {
	for _, records := range hostileRecords() {
		f.Add(records[:min(len(records), 1000)], false)
	}
	for seed := range uint64(6) {
		stamps := seed%2 == 0
		f.Add(Encode(sampleTree, mutate(rand.New(rand.NewPCG(seed, 0)), "", nil, 1), formWith[stamps]), stamps)
	}
	f.Add(Encode(sampleTree, dir("", dir("d", file("f", "abx.cd"))), Stored), false)
	f.Fuzz(func(t *testing.T, records []byte, stamps bool) {
		tree, err := Decode(sampleTree, records, formWith[stamps])
		if errors.Is(err, wire.ErrCorrupt) {
			return
		}
		for path, node := range tree.All() {
			if !filepath.IsLocal(path) || filepath.Clean(path) != path || tree.Find(path) != node || !node.IsDir() && node.Children != nil {
				t.Fatalf("%q was let through", path)
			}
		}
		back, err := Decode(Empty(), Encode(nil, tree, Stored), Stored)
		if err != nil || Distance(back, tree) != Unseen {
			t.Fatalf("what was read does not survive being stored again: %v", err)
		}
	})
}
