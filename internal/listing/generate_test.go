package listing

import (
	"crypto/sha256"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/cairn-workspaces/cairn/internal/pack"
)

// file returns a file with a piece for each letter of content. A dot is a hole.
func file(name, content string) *Node {
	node := &Node{Name: name, Kind: File, Mode: 0o644, Size: int64(len(content)), Hash: sha256.Sum256([]byte(content))}
	for _, letter := range []byte(content) {
		piece := pack.Piece{Size: 1}
		if letter != '.' {
			block := &pack.Block{Object: pack.Object{Entry: uint64(letter % 3)}, Length: 100}
			piece = pack.Piece{Hash: sha256.Sum256([]byte{letter}), Block: block, Offset: uint32(letter), Size: 1}
		}
		node.Pieces = append(node.Pieces, piece)
	}
	return node
}

func dir(name string, children ...*Node) *Node {
	slices.SortFunc(children, func(a, b *Node) int { return strings.Compare(a.Name, b.Name) })
	return &Node{Name: name, Kind: Dir, Mode: 0o755, Children: children}
}

// mutate returns a directory that differs from old, which may be nil, at random.
func mutate(r *rand.Rand, name string, old *Node, depth int) *Node {
	var children []*Node
	for _, name := range []string{"a", "a.b", "a-", "a0", "b\xff"} {
		node := old.Child(name)
		switch roll := r.IntN(8); {
		case roll < 3:
			if node != nil {
				children = append(children, node)
			}
			continue
		case roll == 3:
			continue
		case roll == 4:
			node = &Node{Name: name, Kind: Symlink, Mode: 0o777, Target: "../x", Size: 4}
		case roll == 5 || depth == 0:
			node = file(name, []string{"", "a", ".", "abc", "ab.cd", "xbcaa"}[r.IntN(6)])
			node.Link, node.Flags = r.Uint64N(2), Flags(r.IntN(int(allFlags)+1))
			node.GitID[0] = byte(r.IntN(2))
		default:
			node = mutate(r, name, node, depth-1)
		}
		node.Class, node.MTime = pack.Class(r.IntN(3)), r.Int64()-r.Int64()
		node.Stamp = Stamp{Inode: r.Uint64(), CTime: r.Int64(), Rest: r.Uint64()}
		children = append(children, node)
	}
	return dir(name, children...)
}

// dump writes out every field of a tree, without the help of Diff.
func dump(node *Node, stamps Form) (text string) {
	for _, child := range node.Children {
		flat := *child
		if flat.Children, flat.Pieces = nil, nil; stamps == Stored {
			flat.Stamp = Stamp{}
		}
		text += fmt.Sprint(flat)
		for _, piece := range child.Pieces {
			text += fmt.Sprint(piece.Hash, piece.Block, piece.Offset, piece.Size)
		}
		text += "(" + dump(child, stamps) + ")\n"
	}
	return text
}

func wantTree(t *testing.T, what string, got *Node, err error, want *Node, stamps Form) {
	t.Helper()
	if err != nil {
		t.Fatalf("%s: %v", what, err)
	}
	if dump(got, stamps) != dump(want, stamps) {
		t.Fatalf("%s is\n%swant\n%s", what, dump(got, stamps), dump(want, stamps))
	}
}
