package listing

import (
	"strings"

	"github.com/cairn-workspaces/cairn/internal/pack"
)

// Merge is the three-way comparison. It returns ours with the changes from base
// to theirs made, and the paths that both sides changed in different ways,
// which keep our version.
//
// Only source directories are merged name by name. A .git, a node_modules or a
// database with its log is right only as a whole, so changes on both sides of
// one are a conflict even when they touch different files.
func Merge(base, ours, theirs *Node) (merged *Node, conflicts []string) {
	merged = mergeDir("", base, ours, theirs, &conflicts)
	return merged, conflicts
}

func mergeDir(dir string, base, ours, theirs *Node, conflicts *[]string) *Node {
	merged := *theirs
	if base != nil && ours.Mode != base.Mode {
		merged.Mode = ours.Mode
	}
	merged.Children = nil
	for our, their := range Pairs(ours, theirs) {
		name := nameOf(our, their)
		was, child := base.Child(name), our
		switch {
		case our.IsDir() && their.IsDir() && our.Class == pack.Source && their.Class == pack.Source && our != was:
			child = mergeDir(Join(dir, name), was, our, their, conflicts)
		case alike(our, their):
			if !newlyLinked(was, our) {
				child = their
			}
		case alike(was, their):
		case alike(was, our) && !databaseChanged(name, base, ours):
			child = their
		default:
			*conflicts = append(*conflicts, Join(dir, name))
		}
		if child != nil {
			merged.Children = append(merged.Children, child)
		}
	}
	return &merged
}

// alike reports whether two subtrees differ in no more than their times.
func alike(a, b *Node) bool {
	return a == b || Change{Old: a, New: b}.Weight() < Changed && Distance(a, b) < Changed
}

// newlyLinked reports whether a file has gained other names, which only our node
// of it knows of.
func newlyLinked(was, our *Node) bool { return our.Link != 0 && (was == nil || was.Link != our.Link) }

// Sidecars are the endings of the files that are part of a SQLite database.
var Sidecars = [...]string{"-wal", "-journal"}

// DatabaseOf returns the name of the database that a file of this name would be
// part of, which for most names is the name itself.
func DatabaseOf(name string) string {
	for _, ending := range Sidecars {
		if database, found := strings.CutSuffix(name, ending); found {
			return database
		}
	}
	return name
}

// databaseChanged reports whether name is part of a database of which some
// part differs between two versions of its directory.
func databaseChanged(name string, before, after *Node) bool {
	name = DatabaseOf(name)
	if database := before.Child(name); database == nil || database.Flags&Database == 0 {
		return false
	}
	changed := !alike(before.Child(name), after.Child(name))
	for _, ending := range Sidecars {
		changed = changed || !alike(before.Child(name+ending), after.Child(name+ending))
	}
	return changed
}
