package merge

import (
	"slices"

	"github.com/cairn-workspaces/cairn/internal/listing"
	"github.com/cairn-workspaces/cairn/internal/pack"
	"github.com/cairn-workspaces/cairn/internal/wire"
)

// leaf merges a path that is a file, a symlink or missing on each side.
func (m *merger) leaf(path string, base, ours, theirs *listing.Node) *listing.Node {
	switch {
	case alike(ours, theirs) && ours.Link != 0 && (base == nil || base.Link != ours.Link): // only our node knows its new names
		return ours
	case alike(base, ours), alike(ours, theirs):
		return m.take(ours, theirs)
	case alike(base, theirs):
		return ours
	case ours == nil || theirs == nil:
		return m.conflict(path, ours, theirs, "one side changed it, and the other deleted it")
	case base == nil:
		return m.conflict(path, ours, theirs, "both sides added it")
	}
	var content *listing.Node
	switch {
	case !base.IsFile() || !ours.IsFile() || !theirs.IsFile():
	case listing.SameContent(base, theirs), listing.SameContent(ours, theirs):
		content = ours
	case listing.SameContent(base, ours):
		content = theirs
	case m.Text != nil && base.IsText() && ours.IsText() && theirs.IsText():
		if content = m.Text(path, base, ours, theirs); content == nil {
			return m.conflict(path, ours, theirs, "both sides changed the same lines")
		}
	}
	if content == nil || m.Now == 0 { // without Now, the result must be a version that is stored
		return m.conflict(path, ours, theirs, "both sides changed it")
	}
	merged := *content
	if merged.Mode = ours.Mode; base.Mode == ours.Mode {
		merged.Mode = theirs.Mode
	}
	return m.take(ours, &merged)
}

// take returns their version of a file or symlink, as it should be on the disk.
func (m *merger) take(ours, theirs *listing.Node) *listing.Node {
	switch {
	case theirs == nil || m.Now == 0:
		return theirs
	case alike(ours, theirs):
		return ours
	}
	taken := *theirs
	if listing.SameContent(ours, theirs) {
		taken = *ours
	} else {
		taken.MTime = m.Now
	}
	if ours != nil && ours.Class == pack.State && taken.Class == pack.Source { // what is written there next must not be public
		taken.Class, taken.GitID, taken.Lines = pack.State, wire.GitID{}, 0
		taken.Flags = taken.Flags&listing.Database | ours.Flags&listing.Guarded
	}
	taken.Mode, taken.Stamp = theirs.Mode, listing.Stamp{}
	return &taken
}

// databasePart merges one file of a database, which goes the way of all the others.
func (m *merger) databasePart(dir, name string, database, base, ours, theirs *listing.Node) *listing.Node {
	same := func(a, b *listing.Node) bool {
		return alike(a.Child(database.Name), b.Child(database.Name)) && !slices.ContainsFunc(listing.Sidecars[:], func(ending string) bool {
			return !alike(a.Child(database.Name+ending), b.Child(database.Name+ending))
		})
	}
	path := listing.Join(dir, database.Name)
	within, _ := m.covers(path)
	switch {
	case !within || !m.admits(ours.Child(database.Name)) || !m.admits(theirs.Child(database.Name)) || same(base, theirs):
	case same(base, ours), same(ours, theirs), m.Prefer == Theirs && !isPrivate(database):
		return m.take(ours.Child(name), theirs.Child(name))
	case (m.Prefer == "" || isPrivate(database)) && (len(m.conflicts) == 0 || m.conflicts[len(m.conflicts)-1].Path != path):
		m.conflicts = append(m.conflicts, Conflict{Path: path, Reason: "both sides changed the database", Private: isPrivate(database)})
	}
	return ours.Child(name)
}
