package scan

import (
	"slices"

	"github.com/cairn-workspaces/cairn/internal/fsys"
	"github.com/cairn-workspaces/cairn/internal/listing"
)

// IsReinstalled reports whether a directory holds another installation of the package
// that a listing has there. Files of the two must not be mixed.
func IsReinstalled(dir fsys.Dir, listed *listing.Node) bool {
	const name = "package.json"
	manifest := listed.Child(name)
	if manifest == nil {
		return false
	}
	info, err := dir.Stat(name)
	return err == nil && (info.Size != manifest.Size || info.MTime != manifest.MTime)
}

// await notes whether paths in a directory have yet to arrive.
func (p *place) await(parent *place) {
	p.awaited = parent.awaited
	p.arriving = parent.arriving && !IsReinstalled(p.dir, p.old) || slices.Contains(p.awaited, p.path)
}

// owes reports whether a known path that the disk lacks has yet to arrive. What has
// been on the disk has a stamp.
func (p *place) owes(old *listing.Node) bool {
	if len(p.awaited) == 0 || !p.arriving && !slices.Contains(p.awaited, listing.Join(p.path, old.Name)) {
		return false
	}
	return isUnseen(old) || old.Holds(isUnseen)
}

func isUnseen(node *listing.Node) bool {
	return node.Stamp == listing.Stamp{} && len(node.Children) == 0
}

// markSeen gives a stamp to what was found in awaited directories, and is too young to
// have one. It matches no path, as no digest is even.
func (s *Scanner) markSeen(tree *listing.Node) {
	for _, path := range s.options.Awaited {
		for change := range listing.Diff(s.options.Known.Find(path), tree.Find(path)) {
			if change.New != nil && isUnseen(change.New) {
				change.New.Stamp.Rest = 2
			}
		}
	}
}

func (w *walk) isCovered(p *place, name string) bool {
	return len(w.options.Covered) > 0 && slices.Contains(w.options.Covered, listing.Join(p.path, name))
}
