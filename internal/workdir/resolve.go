package workdir

import (
	"cmp"
	"context"

	"github.com/cairn-workspaces/cairn/internal/fsys"
	"github.com/cairn-workspaces/cairn/internal/listing"
	"github.com/cairn-workspaces/cairn/internal/merge"
	"github.com/cairn-workspaces/cairn/internal/pack"
	"github.com/cairn-workspaces/cairn/internal/patch"
	"github.com/cairn-workspaces/cairn/internal/scan"
	"github.com/cairn-workspaces/cairn/internal/wire"
)

// textMerger merges files by line. It keeps the first error, and merges nothing after it.
type textMerger struct {
	*Dir
	ctx  context.Context
	lane *pack.Lane
	err  error
}

func (t *textMerger) merge(path string, base, ours, theirs *listing.Node) *listing.Node {
	var texts [3][]byte
	for i, node := range [...]*listing.Node{base, ours, theirs} {
		switch {
		case t.err != nil || node.Size > patch.MaxSize:
			return nil
		case node.Size > 0 && len(node.Pieces) == 0: // it is not saved yet
			texts[i], t.err = t.ReadBack(path, node)
		default:
			texts[i], t.err = t.Log.Reader.Load(t.ctx, node.Pieces)
		}
	}
	text, ok := patch.Merge(texts[0], texts[1], texts[2])
	if !ok || t.err != nil {
		return nil
	}
	merged, err := scan.Compose(ours, text, t.lane)
	t.err = cmp.Or(t.err, err)
	return merged
}

// spareScratch takes out of a plan the new paths that are on the disk already, as
// scratch, which a move never touches.
func (m *move) spareScratch(from, to *listing.Node) (*listing.Node, []merge.Conflict, error) {
	if from != m.result.Scan.Tree { // the plan is not for this disk yet
		return to, nil, nil
	}
	cursor := fsys.NewCursor(m.root)
	defer cursor.Close()
	var removals []listing.Change
	var occupied []merge.Conflict
	added := ""
	for change := range listing.Diff(from, to) {
		if added != "" && listing.Within(change.Path, added) {
			continue
		}
		if !change.Old.IsDir() {
			added = change.Path
		}
		if dir, name, err := cursor.Parent(change.Path); change.Old == nil && err == nil {
			if _, err := dir.Stat(name); err == nil && !foldsOntoRemoved(dir, name, from, to, change.Path) {
				removals = append(removals, listing.Change{Path: change.Path})
				occupied = append(occupied, merge.Conflict{Path: change.Path, Reason: "something that is not saved is there", Private: true})
			}
		}
	}
	to, err := listing.Apply(to, removals)
	return to, occupied, err
}

// foldsOntoRemoved reports whether a name is taken only because the disk folds it
// onto one that goes, as when the case of a name changes on a Mac.
func foldsOntoRemoved(dir fsys.Dir, name string, from, to *listing.Node, path string) bool {
	parent, _ := listing.Split(path)
	taken, _ := dir.Stat(name)
	for old, kept := range listing.Pairs(from.Find(parent), to.Find(parent)) {
		if kept == nil {
			if info, err := dir.Stat(old.Name); err == nil && info.Inode == taken.Inode {
				return true
			}
		}
	}
	return false
}

func quoted(path string) string { return wire.Path(path).String() }
