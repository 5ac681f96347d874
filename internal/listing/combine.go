package listing

// Lend returns tree with each file's content in the place where lender has it, if
// lender has the same at that path and wanted holds of its node.
func Lend(tree, lender *Node, wanted func(own, lent *Node) bool) *Node {
	return zip(tree, lender, func(own, lent *Node) *Node {
		switch {
		case own.IsDir() && lent.IsDir():
			return Lend(own, lent, wanted)
		case own.IsFile() && SameContent(own, lent) && own.Size == lent.Size && own.Class == lent.Class && wanted(own, lent):
			moved := *own
			moved.Pieces = lent.Pieces
			return &moved
		}
		return own
	})
}

// Overlay returns tree with the paths added that only other has.
func Overlay(tree, other *Node) *Node {
	return zip(tree, other, func(own, added *Node) *Node {
		switch {
		case own == nil:
			return added
		case own.IsDir() && added.IsDir():
			return Overlay(own, added)
		}
		return own
	})
}

// zip returns dir with the children that choose picks, where other has a child too.
// It is dir itself if they are its own.
func zip(dir, other *Node, choose func(own, others *Node) *Node) *Node {
	children, changed := make([]*Node, 0, len(dir.Children)), false
	for own, others := range Pairs(dir, other) {
		chosen := own
		if others != nil && own != others {
			chosen = choose(own, others)
		}
		if changed = changed || chosen != own; chosen != nil {
			children = append(children, chosen)
		}
	}
	if !changed {
		return dir
	}
	fresh := *dir
	if fresh.Children = children; len(children) != len(dir.Children) {
		fresh.Stamp = Stamp{}
	}
	return &fresh
}

// Holds reports whether wanted is true of any node below n.
func (n *Node) Holds(wanted func(*Node) bool) bool {
	for node := range n.Nodes() {
		if wanted(node) {
			return true
		}
	}
	return false
}
