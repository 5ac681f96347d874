package listing

import (
	"slices"
	"strings"

	"github.com/cairn-workspaces/cairn/internal/pack"
	"github.com/cairn-workspaces/cairn/internal/wire"
)

// Without returns a tree less some paths. It is the tree itself if that has none of them.
// The directories above those that go are fresh nodes, whose git ids are yet to be set.
func Without(tree *Node, paths []wire.Path) *Node {
	for _, path := range paths {
		if tree.Find(string(path)) != nil {
			tree, _ = Apply(tree, []Change{{Path: string(path)}}) // one removal is always in order
		}
	}
	return tree
}

// Only returns those paths of a tree, and the directories that lead to them.
func Only(tree *Node, paths []wire.Path) *Node {
	only := Empty()
	for _, path := range paths {
		node := tree.Find(string(path))
		for at := string(path); node != nil && at != ""; {
			at, _ = Split(at)
			dir := *tree.Find(at)
			dir.Children, node = []*Node{node}, &dir
		}
		if node != nil {
			only = Overlay(only, node)
		}
	}
	return only
}

// Above returns the part of a path before the first name that is the given one, if any is.
func Above(path, name string) (dir string, found bool) {
	names := strings.Split(path, "/")
	i := slices.Index(names, name)
	return strings.Join(names[:max(i, 0)], "/"), i >= 0
}

// Source returns the source of a directory. It takes what has not changed from
// oldSource, which is that of old.
func Source(dir, old, oldSource *Node) *Node {
	if dir == old && oldSource != nil {
		return oldSource
	}
	children, same := make([]*Node, 0, len(dir.Children)), true
	for _, child := range dir.Children {
		source := child
		if child.Class != pack.Source {
			source = nil
		} else if child.IsDir() {
			source = Source(child, old.Child(child.Name), oldSource.Child(child.Name))
		}
		if same = same && source == child; source != nil {
			children = append(children, source)
		}
	}
	if same {
		return dir
	}
	source := *dir
	source.Children = children
	return &source
}
