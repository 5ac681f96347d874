package web

import (
	"slices"
	"strings"

	"github.com/cairn-workspaces/cairn"
)

// treeNode is a changed file, or a directory that holds some.
type treeNode struct {
	Name     cairn.Path
	File     *fileChange
	Children []*treeNode
}

func treeOf(files []fileChange) []*treeNode {
	var root treeNode
	for i := range files {
		at, names := &root, strings.Split(string(files[i].Path), "/")
		for _, name := range names[:len(names)-1] {
			found := slices.IndexFunc(at.Children, func(n *treeNode) bool { return n.File == nil && string(n.Name) == name })
			if found < 0 {
				found, at.Children = len(at.Children), append(at.Children, &treeNode{Name: cairn.Path(name)})
			}
			at = at.Children[found]
		}
		at.Children = append(at.Children, &treeNode{Name: cairn.Path(names[len(names)-1]), File: &files[i]})
	}
	joinChains(root.Children)
	return root.Children
}

// joinChains makes one row of a directory that holds nothing but another.
func joinChains(nodes []*treeNode) {
	for _, n := range nodes {
		for len(n.Children) == 1 && n.Children[0].File == nil {
			n.Name, n.Children = n.Name+"/"+n.Children[0].Name, n.Children[0].Children
		}
		joinChains(n.Children)
	}
}
