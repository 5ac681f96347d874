package archive

import (
	"crypto/sha256"
	"encoding/binary"

	"github.com/cairn-workspaces/cairn/internal/listing"
	"github.com/cairn-workspaces/cairn/internal/pack"
	"github.com/cairn-workspaces/cairn/internal/wire"
)

// Layer returns the part of a tree that goes in one tarball of its archive.
//
// The directories that lead to deps are only a scaffold in their layer. They say
// nothing of themselves, so that the layer changes only when deps do.
func Layer(tree *listing.Node, layer pack.Layer) *listing.Node {
	if layer == pack.RestLayer {
		return listing.Rewrite(tree, func(node *listing.Node) *listing.Node {
			if node.Class == pack.Deps {
				return nil
			}
			return node
		})
	}
	scaffold := &listing.Node{Name: tree.Name, Kind: listing.Dir}
	for _, child := range tree.Children {
		if child.Class == pack.Deps {
			scaffold.Children = append(scaffold.Children, child)
		} else if child.IsDir() {
			if below := Layer(child, layer); len(below.Children) > 0 {
				below.Mode = 0o755
				scaffold.Children = append(scaffold.Children, below)
			}
		}
	}
	return scaffold
}

// Digest is the same for two trees that differ in nothing worth saving.
func Digest(tree *listing.Node) wire.Hash {
	h := sha256.New()
	var record []byte
	for node := range tree.Nodes() {
		record = wire.AppendBytes(wire.AppendBytes(record[:0], node.Name), node.Target)
		record = append(append(record, byte(node.Kind), byte(node.Class), byte(node.Flags)), node.Hash[:]...)
		for _, number := range [...]uint64{uint64(node.Mode), uint64(len(node.Children)), node.Link} {
			record = binary.AppendUvarint(record, number)
		}
		if !node.IsDir() {
			record = binary.AppendVarint(record, node.MTime)
		}
		h.Write(record)
	}
	return wire.Hash(h.Sum(nil))
}
