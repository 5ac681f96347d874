package listing

import (
	"iter"
	"strings"

	"github.com/cairn-workspaces/cairn/internal/wire"
)

// Change is one path that differs between two trees. Old is nil where the
// path is new, and New where it is gone.
type Change struct {
	Path     string
	Old, New *Node
}

// Weight is how much a change matters.
type Weight uint8

// The weights, in rising order.
const (
	// Unseen changes are to bookkeeping, or to a directory's mtime, which
	// moves with every lock file that comes and goes.
	Unseen Weight = iota
	// Touched paths have a new mtime or new hard links, and no more.
	Touched
	// Changed paths came, went, or differ in content, mode or class.
	Changed
)

// Weight returns how much the change matters.
func (c Change) Weight() Weight {
	switch {
	case !SameContent(c.Old, c.New) || c.Old.Mode != c.New.Mode || c.Old.Class != c.New.Class || c.Old.Flags != c.New.Flags:
		return Changed
	case c.New.Kind != Dir && (c.Old.MTime != c.New.MTime || c.Old.Link != c.New.Link):
		return Touched
	}
	return Unseen
}

// Distance returns the weight of the heaviest change between two trees.
func Distance(a, b *Node) Weight {
	heaviest := Unseen
	for change := range Diff(a, b) {
		if heaviest = max(heaviest, change.Weight()); heaviest == Changed {
			break
		}
	}
	return heaviest
}

// Diff yields every path whose node differs in any way, its Stamp included, in
// the order of Compare. What a directory that came or went holds is yielded too.
func Diff(old, now *Node) iter.Seq[Change] {
	return func(yield func(Change) bool) { diff("", old, now, yield) }
}

func diff(dir string, old, now *Node, yield func(Change) bool) bool {
	for before, after := range Pairs(old, now) {
		if before == after {
			continue
		}
		same := sameStored(before, after) && before.Stamp == after.Stamp
		if same && after.Kind != Dir {
			continue
		}
		path := Join(dir, nameOf(before, after))
		if !same && !yield(Change{Path: path, Old: before, New: after}) {
			return false
		}
		if (before.IsDir() || after.IsDir()) && !diff(path, before, after, yield) {
			return false
		}
	}
	return true
}

func nameOf(a, b *Node) string {
	if a != nil {
		return a.Name
	}
	return b.Name
}

// Pairs yields the children of two nodes side by side, by name, with nil for a
// side that lacks one.
func Pairs(a, b *Node) iter.Seq2[*Node, *Node] {
	return func(yield func(*Node, *Node) bool) {
		left, right := a.Entries(), b.Entries()
		for len(left) > 0 || len(right) > 0 {
			var l, r *Node
			switch {
			case len(left) > 0 && len(right) > 0 && (left[0] == right[0] || left[0].Name == right[0].Name):
				l, r, left, right = left[0], right[0], left[1:], right[1:]
			case len(right) == 0 || len(left) > 0 && left[0].Name < right[0].Name:
				l, left = left[0], left[1:]
			default:
				r, right = right[0], right[1:]
			}
			if !yield(l, r) {
				return
			}
		}
	}
}

// Apply returns root with the changes made, which must be in the order of
// Compare. Only Path and New count. A changed directory keeps what it held, and
// the children of New are ignored. Every directory above a change is a fresh
// node, which the caller may finish before sharing the tree.
func Apply(root *Node, changes []Change) (*Node, error) {
	if len(changes) == 0 {
		return root, nil
	}
	next := *root
	_, err := apply(&next, "", changes)
	return &next, err
}

// apply takes the changes that lie below prefix, and returns the others.
func apply(dir *Node, prefix string, changes []Change) (rest []Change, err error) {
	old := dir.Children
	dir.Children = make([]*Node, 0, len(old))
	previous := ""
	for len(changes) > 0 && strings.HasPrefix(changes[0].Path, prefix) {
		path := changes[0].Path
		name, _, deeper := strings.Cut(path[len(prefix):], "/")
		if name <= previous {
			return nil, wire.Corruptf("path %s is out of order", wire.Path(path))
		}
		previous, path = name, path[:len(prefix)+len(name)]
		for len(old) > 0 && old[0].Name < name {
			dir.Children, old = append(dir.Children, old[0]), old[1:]
		}
		var before *Node
		if len(old) > 0 && old[0].Name == name {
			before, old = old[0], old[1:]
		}
		child := before
		if !deeper {
			child, changes = changes[0].New, changes[1:]
		}
		if child.IsDir() {
			fresh := *child
			child, fresh.Children = &fresh, before.Entries()
		}
		for len(changes) > 0 && len(changes[0].Path) > len(path) && Within(changes[0].Path, path) {
			switch {
			case child.IsDir():
				if changes, err = apply(child, changes[0].Path[:len(path)+1], changes); err != nil {
					return nil, err
				}
			case changes[0].New == nil: // it went with its directory
				changes = changes[1:]
			default:
				return nil, wire.Corruptf("path %s is not in a directory", wire.Path(changes[0].Path))
			}
		}
		if child != nil {
			dir.Children = append(dir.Children, child)
		}
	}
	dir.Children = append(dir.Children, old...)
	return changes, nil
}

// Rewrite returns root with each node below it replaced by what edit returns:
// the node itself, a changed copy, or nil to leave it out with all it holds.
func Rewrite(root *Node, edit func(*Node) *Node) *Node {
	var children []*Node
	changed := false
	for i, child := range root.Children {
		next := edit(child)
		if next.IsDir() {
			next = Rewrite(next, edit)
		}
		if next != child && !changed {
			changed, children = true, append(children, root.Children[:i]...)
		}
		if changed && next != nil {
			children = append(children, next)
		}
	}
	if !changed {
		return root
	}
	fresh := *root
	fresh.Children = children
	return &fresh
}

// Restamp gives the files and symlinks of tree the stamps of a scan of the disk,
// wherever the disk holds just what the tree says.
func Restamp(tree, disk *Node) {
	for node, found := range Pairs(tree, disk) {
		switch {
		case node == nil || node == found:
		case node.Kind == Dir:
			node.Stamp = Stamp{}
			Restamp(node, found)
		case SameContent(node, found) && node.Mode == found.Mode && node.MTime == found.MTime && (node.Link == 0) == (found.Link == 0):
			node.Stamp = found.Stamp
		default:
			node.Stamp = Stamp{}
		}
	}
}
