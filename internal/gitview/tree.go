package gitview

import (
	"fmt"
	"iter"
	"slices"
	"strconv"
	"strings"

	"github.com/cairn-workspaces/cairn/internal/listing"
	"github.com/cairn-workspaces/cairn/internal/pack"
	"github.com/cairn-workspaces/cairn/internal/wire"
)

// The modes of tree entries.
const (
	ModeDir        = 0o40000
	ModeFile       = 0o100644
	ModeExecutable = 0o100755
	ModeSymlink    = 0o120000
	ModeGitlink    = 0o160000 // a submodule, which only git's own commits have
)

// Mode returns the mode that git gives a node.
func Mode(node *listing.Node) uint32 {
	switch {
	case node.Kind == listing.Dir:
		return ModeDir
	case node.Kind == listing.Symlink:
		return ModeSymlink
	case node.Mode&0o100 != 0:
		return ModeExecutable
	}
	return ModeFile
}

// Load returns the content of a file of the tree.
type Load func(file *listing.Node) ([]byte, error)

// Hash sets the ids of the directories of now that it does not share with old,
// which must be nodes that nothing else holds yet. It returns the root's id.
func Hash(old, now *listing.Node, load Load) (wire.GitID, error) {
	for before, after := range listing.Pairs(old, now) {
		if before == after || !after.IsDir() {
			continue
		}
		after.GitID = wire.GitID{}
		if after.Class != pack.Source {
			continue
		}
		id, err := Hash(before, after, load)
		if err != nil {
			return id, err
		}
		if id != emptyTree { // git has no empty directories
			after.GitID = id
		}
	}
	tree, _, err := Tree(now, load)
	return ObjectID("tree", tree), err
}

var emptyTree = ObjectID("tree", nil)

type entry struct {
	sortKey string // the name, with a slash after a directory's
	mode    uint32
	id      wire.GitID
}

// Tree returns the bytes of a directory's tree object. If the directory holds
// large files, it also returns the attributes file that the tree names.
func Tree(dir *listing.Node, load Load) (tree, attributes []byte, err error) {
	entries := make([]entry, 0, len(dir.Children)+1)
	if lines := largeLines(dir); lines != nil {
		mode := uint32(ModeFile)
		if own := dir.Child(attributesFile); Shows(own) && AddsTo(own) {
			content, err := load(own)
			if err != nil {
				return nil, nil, fmt.Errorf("read %s: %w", attributesFile, err)
			}
			attributes, mode = withBlock(content, lines), Mode(own)
		} else {
			attributes = block(lines)
		}
		entries = append(entries, entry{attributesFile, mode, ObjectID("blob", attributes)})
	}
	for _, child := range dir.Children {
		if !Shows(child) || child.GitID == (wire.GitID{}) || attributes != nil && child.Name == attributesFile {
			continue
		}
		next := entry{child.Name, Mode(child), child.GitID}
		if child.Kind == listing.Dir {
			next.sortKey += "/"
		}
		entries = append(entries, next)
	}
	slices.SortFunc(entries, func(a, b entry) int { return strings.Compare(a.sortKey, b.sortKey) })
	for _, e := range entries {
		tree = append(strconv.AppendUint(tree, uint64(e.mode), 8), ' ')
		tree = append(append(append(tree, strings.TrimSuffix(e.sortKey, "/")...), 0), e.id[:]...)
	}
	return tree, attributes, nil
}

// Changes yields the files and symlinks of the view that differ between two
// trees. A side is nil where the view lacks the path, so nothing private is yielded.
func Changes(old, now *listing.Node) iter.Seq[listing.Change] {
	return func(yield func(listing.Change) bool) { changes("", old, now, yield) }
}

func changes(dir string, old, now *listing.Node, yield func(listing.Change) bool) bool {
	for before, after := range listing.Pairs(old, now) {
		if before == after {
			continue
		}
		var path string
		var leaves, dirs [2]*listing.Node
		for side, node := range [2]*listing.Node{before, after} {
			if !Shows(node) {
				continue
			}
			if path = listing.Join(dir, node.Name); node.Kind == listing.Dir {
				dirs[side] = node
			} else {
				leaves[side] = node
			}
		}
		same := leaves[0] == leaves[1] || listing.SameContent(leaves[0], leaves[1]) && Mode(leaves[0]) == Mode(leaves[1])
		if !same && !yield(listing.Change{Path: path, Old: leaves[0], New: leaves[1]}) || !changes(path, dirs[0], dirs[1], yield) {
			return false
		}
	}
	return true
}
