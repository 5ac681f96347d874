package scan

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"slices"

	"github.com/cairn-workspaces/cairn/internal/fsys"
	"github.com/cairn-workspaces/cairn/internal/listing"
	"github.com/cairn-workspaces/cairn/internal/pack"
	"github.com/cairn-workspaces/cairn/internal/wire"
)

// ErrChanged means that a file is no longer what a scan found.
var ErrChanged = errors.New("it changed after it was scanned")

// ReadBack returns the content of a file that a scan found.
func ReadBack(root fsys.Dir, path string, node *listing.Node) ([]byte, error) {
	cursor := fsys.NewCursor(root)
	defer cursor.Close()
	content, err := readPart(cursor, path, 0, make([]byte, node.Size), node.Hash)
	if err != nil {
		return nil, fmt.Errorf("read %s: %w", wire.Path(path), err)
	}
	return content, nil
}

func readPart(cursor *fsys.Cursor, path string, offset int64, into []byte, hash wire.Hash) ([]byte, error) {
	file, err := cursor.Open(path)
	if err != nil {
		return nil, err
	}
	defer func() { _ = file.Close() }()
	if n, _ := file.ReadAt(into, offset); sha256.Sum256(into[:n]) != hash {
		return nil, ErrChanged
	}
	return into, nil
}

// Regroup stores again, from the disk, the content of tree that lies scattered
// over many small objects, which keeps a cold start to a few requests however
// long the history. Known is the listing that tree was scanned from. What has
// changed on disk meanwhile stays where it is.
func Regroup(ctx context.Context, root fsys.Dir, known, tree *listing.Node, writer *pack.Writer) (*listing.Node, error) {
	blocks := scatteredBlocks(known)
	if len(blocks) == 0 {
		return tree, nil
	}
	writer.Avoid(blocks)
	lane, cursor := writer.Lane(), fsys.NewCursor(root)
	defer cursor.Close()
	buffer := make([]byte, pack.MaxChunk)
	var changes []listing.Change
	for path, node := range tree.All() {
		if !slices.ContainsFunc(node.Pieces, func(p pack.Piece) bool { return blocks[p.Block] }) {
			continue
		}
		moved, offset := *node, int64(0)
		moved.Pieces = slices.Clone(node.Pieces)
		for i, piece := range node.Pieces {
			if offset += int64(piece.Size); !blocks[piece.Block] {
				continue
			}
			content, err := readPart(cursor, path, offset-int64(piece.Size), buffer[:piece.Size], piece.Hash)
			if err != nil {
				continue
			}
			if moved.Pieces[i], err = lane.Put(node.Class, node.IsText(), piece.Hash, content); err != nil {
				return nil, err
			}
		}
		changes = append(changes, listing.Change{Path: path, New: &moved})
	}
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	return listing.Apply(tree, changes)
}

// scatteredBlocks works class by class, as classes never share a pack.
func scatteredBlocks(tree *listing.Node) map[*pack.Block]bool {
	spreads := [pack.State + 1]pack.Spread{{}, {}, {}}
	for node := range tree.Nodes() {
		spreads[node.Class].Add(node.Pieces)
	}
	var scattered [pack.State + 1]map[pack.Object]bool
	for class, spread := range spreads {
		scattered[class] = spread.Scattered()
	}
	blocks := map[*pack.Block]bool{}
	for node := range tree.Nodes() {
		for _, piece := range node.Pieces {
			if picked := scattered[node.Class]; picked != nil && !piece.IsHole() && picked[piece.Block.Object] {
				blocks[piece.Block] = true
			}
		}
	}
	return blocks
}
