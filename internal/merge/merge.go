// Package merge is the one three-way comparison of listings. Catching up, a
// rollback, a revert and a merge differ only in their three trees and their Rules.
package merge

import (
	"slices"

	"github.com/cairn-workspaces/cairn/internal/listing"
	"github.com/cairn-workspaces/cairn/internal/pack"
)

// Side is one of the two versions in a conflict.
type Side string

// The sides.
const (
	Ours   Side = "ours"
	Theirs Side = "theirs"
)

// Rules say which of their changes to take. The zero Rules take source only.
type Rules struct {
	// Paths, if any, limit the changes to these and what is below them.
	Paths []string
	// Deps and State admit those classes. A .git needs Git as well.
	Deps, State, Git bool
	// Now, if set, is the mtime of whatever changes, so that watchers and build
	// tools notice. Otherwise their mtimes come with their content.
	Now int64
	// Resuming is for a disk on which these very changes were begun. So any part
	// may be done already, and a path that is missing was only moved aside.
	Resuming bool
	// Prefer settles conflicts in source.
	Prefer Side
	// Text merges the content of a source file that both sides changed, or returns nil.
	Text func(path string, base, ours, theirs *listing.Node) *listing.Node
}

// Conflict is a path that keeps our version although they changed it.
type Conflict struct {
	Path   string
	Reason string
	// Private is set where it does not concern source.
	Private bool
}

type merger struct {
	Rules
	conflicts []Conflict
}

// Trees returns ours with the changes from base to theirs made. It shares with ours
// all that stays. For a rollback, base is ours.
//
// Only source directories are merged name by name. A .git, a node_modules or a
// database with its log is right only as a whole, so changes on both sides of one
// are a conflict even when they touch different files.
func Trees(base, ours, theirs *listing.Node, rules Rules) (*listing.Node, []Conflict) {
	m := merger{Rules: rules}
	root := *ours
	var changed bool
	if root.Children, changed = m.children("", base, ours, theirs); !changed {
		return ours, m.conflicts
	}
	return &root, m.conflicts
}

func (m *merger) children(dir string, base, ours, theirs *listing.Node) (merged []*listing.Node, changed bool) {
	for our, their := range listing.Pairs(ours, theirs) {
		result := our
		// Most of a tree is the same on both sides.
		if our != their && (m.Now == 0 || our.IsDir() || !alike(our, their)) {
			name := either(our, their).Name
			if database := either(ours.DatabaseFor(name), theirs.DatabaseFor(name)); database != nil && !m.Resuming && !our.IsDir() && !their.IsDir() {
				result = m.databasePart(dir, name, database, base, ours, theirs)
			} else {
				result = m.node(listing.Join(dir, name), base.Child(name), our, their)
			}
		}
		if changed = changed || result != our; result != nil {
			merged = append(merged, result)
		}
	}
	return merged, changed
}

func either(a, b *listing.Node) *listing.Node {
	if a != nil {
		return a
	}
	return b
}

// alike reports whether two subtrees differ in no more than their times and classes.
func alike(a, b *listing.Node) bool {
	if a == b {
		return true
	}
	if !listing.SameContent(a, b) || a.Mode != b.Mode || len(a.Children) != len(b.Children) {
		return false
	}
	for i, child := range a.Children {
		if child.Name != b.Children[i].Name || !alike(child, b.Children[i]) {
			return false
		}
	}
	return true
}

// covers reports whether a path is among those asked for, or else leads to one.
func (m *merger) covers(path string) (within, above bool) {
	within = len(m.Paths) == 0 || slices.ContainsFunc(m.Paths, func(asked string) bool { return listing.Within(path, asked) })
	return within, slices.ContainsFunc(m.Paths, func(asked string) bool { return listing.Within(asked, path) })
}

func (m *merger) admits(node *listing.Node) bool {
	return node == nil || node.Class == pack.Source || node.Class == pack.Deps && m.Deps ||
		node.Class == pack.State && m.State && (m.Git || node.Name != ".git")
}

func isPrivate(node *listing.Node) bool { return node != nil && node.Class != pack.Source }

func (m *merger) node(path string, base, ours, theirs *listing.Node) *listing.Node {
	within, above := m.covers(path)
	if !within && !theirs.IsDir() { // it holds none of the paths that were asked for
		if !base.IsDir() || !ours.IsDir() {
			return ours
		}
		theirs = nil
	}
	admitted := m.admits(ours) && m.admits(theirs)
	bothDirs := ours.IsDir() && theirs.IsDir()
	switch {
	case base == theirs, !within && !above:
		return ours
	case !admitted && (!bothDirs || ours.Name == ".git"):
		m.noteWithheld(path, base, ours, theirs)
		return ours
	case m.Resuming && ours == nil && !alike(base, theirs):
		base = nil
	}
	if !admitted { // only what lies inside may be taken
		return m.directory(path, base, ours, theirs, false)
	}
	whole := (isPrivate(ours) || isPrivate(theirs)) && !m.Resuming
	switch {
	case !ours.IsDir() && !theirs.IsDir():
		return m.leaf(path, base, ours, theirs)
	case (bothDirs || ours == nil || theirs == nil) && (base == ours || !whole && (base == nil || base.IsDir())):
		return m.directory(path, base, ours, theirs, within)
	case alike(base, theirs):
		return ours
	case alike(base, ours), alike(ours, theirs):
		return m.replace(path, ours, theirs)
	case m.Resuming && base.IsDir() && ours.IsDir() && m.directory(path, base, ours, nil, true) == nil: // part of it has gone
		return m.node(path, nil, nil, theirs)
	}
	return m.conflict(path, ours, theirs, "both sides changed it")
}

// noteWithheld names a change that is not taken because one side is private, if the
// other is source.
func (m *merger) noteWithheld(path string, base, ours, theirs *listing.Node) {
	if ours == nil || theirs == nil || isPrivate(ours) == isPrivate(theirs) || alike(base, theirs) {
		return
	}
	reason := "it is private here"
	if isPrivate(theirs) {
		reason = "it was private there"
	}
	m.conflicts = append(m.conflicts, Conflict{Path: path, Reason: reason, Private: true})
}

// replace takes their version of a path, whatever ours is.
func (m *merger) replace(path string, ours, theirs *listing.Node) *listing.Node {
	if ours == nil || theirs == nil || ours.IsDir() == theirs.IsDir() {
		return m.node(path, ours, ours, theirs)
	}
	if ours.IsDir() && m.node(path, ours, ours, nil) != nil {
		m.conflicts = append(m.conflicts, Conflict{Path: path, Reason: "it is a directory that holds private files"})
		return ours
	}
	return m.node(path, nil, nil, theirs)
}

func (m *merger) conflict(path string, ours, theirs *listing.Node, reason string) *listing.Node {
	private := isPrivate(ours) || isPrivate(theirs)
	switch {
	case m.Prefer == Theirs && !private:
		return m.replace(path, ours, theirs)
	case m.Prefer == "" || private:
		m.conflicts = append(m.conflicts, Conflict{Path: path, Reason: reason, Private: private})
	}
	return ours
}

// directory merges a path that is a directory, or missing, on each side. With own,
// that takes in the directory's own being and mode, and not just what it holds.
func (m *merger) directory(path string, base, ours, theirs *listing.Node, own bool) *listing.Node {
	children, changed := m.children(path, base, ours, theirs)
	exists := ours != nil
	if own && exists == base.IsDir() {
		exists = theirs != nil
	}
	if !exists && len(children) == 0 {
		return nil
	}
	merged := *either(ours, theirs)
	if own && theirs != nil && (base == nil && ours == nil || base != nil && m.keptMode(base.Mode, merged.Mode)) {
		merged.Mode = theirs.Mode
	}
	switch {
	case theirs != nil && m.Now == 0:
		merged.MTime = theirs.MTime
	case m.Now != 0 && (ours == nil || !slices.EqualFunc(ours.Children, children, func(a, b *listing.Node) bool { return a == b || a.IsDir() && a.Name == b.Name })):
		merged.MTime = m.Now
	}
	if ours != nil && !changed && merged.Mode == ours.Mode && merged.MTime == ours.MTime {
		return ours
	}
	if changed && slices.ContainsFunc(children, func(child *listing.Node) bool { return child.Class == pack.Source }) {
		merged.Class = pack.Source
	}
	merged.Children, merged.Stamp = children, listing.Stamp{}
	return &merged
}

// keptMode reports whether a directory still has its mode. An interrupted change
// leaves a read-only one open to its owner.
func (m *merger) keptMode(was, is uint16) bool { return is == was || m.Resuming && is == was|0o700 }
