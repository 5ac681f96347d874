package collect

import (
	"context"
	"maps"
	"slices"

	"github.com/cairn-workspaces/cairn/internal/pack"
	"github.com/cairn-workspaces/cairn/internal/wire"
)

// Heal has a collection store anew the content of damaged objects. What they no longer give
// it takes from wherever else history has the same, or from outside.
type Heal struct {
	Damaged map[pack.Object]bool
	// Archived is pieces of archives. Find returns content from a disk, or nil.
	Archived []pack.Piece
	Find     func(wire.Hash) []byte
}

func (h *Heal) distrusts(object pack.Object) bool { return h != nil && h.Damaged[object] }

// names reports whether a name below the workspace is that of a damaged object.
func (h *Heal) names(name string) bool {
	return h != nil && slices.ContainsFunc(slices.Collect(maps.Keys(h.Damaged)), func(object pack.Object) bool { return object.Below() == name })
}

// mend fills in the content that pieces lack, as far as it can.
func (n *content) mend(ctx context.Context, pieces []pack.Piece, contents [][]byte) error {
	heal, found := n.c.Heal, map[wire.Hash][]byte{}
	for i, piece := range pieces {
		if contents[i] == nil && found[piece.Hash] == nil {
			found[piece.Hash] = heal.Find(piece.Hash)
		}
	}
	if len(found) == 0 {
		return nil
	}
	var twins []pack.Piece
	offer := func(piece pack.Piece) {
		if content, wanted := found[piece.Hash]; wanted && content == nil {
			twins = append(twins, piece)
		}
	}
	for _, piece := range heal.Archived {
		offer(piece)
	}
	for place, b := range n.blocks {
		for at := range b.uses {
			offer(pack.Piece{Hash: at.hash, Block: &place, Offset: at.offset, Size: at.size})
		}
	}
	read, err := n.load(ctx, twins)
	for i, content := range read {
		if content != nil {
			found[twins[i].Hash] = content
		}
	}
	for i, piece := range pieces {
		if contents[i] == nil {
			contents[i] = found[piece.Hash]
		}
	}
	return err
}
