package workdir

import (
	"context"
	"errors"
	"slices"

	"github.com/cairn-workspaces/cairn/internal/fsys"
	"github.com/cairn-workspaces/cairn/internal/listing"
	"github.com/cairn-workspaces/cairn/internal/pack"
	"github.com/cairn-workspaces/cairn/internal/scan"
	"github.com/cairn-workspaces/cairn/internal/wire"
	"github.com/cairn-workspaces/cairn/internal/wslog"
)

// placer finds good places for the content of listings from before a collection. It keeps
// the first error, after which its results are of no use.
type placer struct {
	*Dir
	ctx context.Context
	err error

	lent    map[lentKey]pack.Piece
	lenders []uint64 // the saves that are yet to be read for that
	// inArchive lets content lie in a tarball.
	inArchive bool
	// survives is set for a capture, whose other content is stored again with lane.
	survives func(pack.Object) bool
	lane     *pack.Lane
	cursor   *fsys.Cursor

	done map[*listing.Node]*listing.Node // what lost nothing, so that the listings go on sharing it
	// lost is the files that have no place, and private those that nothing else keeps private.
	lost, private []wire.Path
}

type lentKey struct {
	class pack.Class
	hash  wire.Hash
}

func (p *placer) lend(tree *listing.Node) {
	for node := range tree.Nodes() {
		for _, piece := range node.Pieces {
			if _, known := p.lent[lentKey{node.Class, piece.Hash}]; !known && !piece.IsHole() {
				p.lent[lentKey{node.Class, piece.Hash}] = piece
			}
		}
	}
}

func (p *placer) load(file *listing.Node) ([]byte, error) {
	return p.Log.Reader.Load(p.ctx, file.Pieces)
}

// tree returns a directory with good places, and whether it lost nothing. A file that it
// loses keeps its version in previous, if it has one.
func (p *placer) tree(path string, dir, previous *listing.Node) (_ *listing.Node, whole bool) {
	if placed, done := p.done[dir]; done {
		return placed, true
	}
	children, whole := make([]*listing.Node, 0, len(dir.Children)), true
	for _, child := range dir.Children {
		placed, kept := child, true
		switch at := listing.Join(path, child.Name); {
		case p.State.Log.Settings.Bars(at):
			placed, kept = nil, false
		case child.IsDir():
			placed, kept = p.tree(at, child, previous.Child(child.Name))
		case len(child.Pieces) > 0:
			if placed, kept = p.file(at, child); !kept {
				placed = p.lose(at, dir, child, previous.Child(child.Name))
			}
		}
		if whole = whole && kept; placed != nil {
			children = append(children, placed)
		}
	}
	placed := dir
	if !whole || !slices.Equal(children, dir.Children) {
		placed = new(*dir)
		placed.Children = children
	}
	if whole {
		p.done[dir] = placed
	} else {
		placed.Stamp = listing.Stamp{} // or a scan would not read it again
	}
	return placed, whole
}

func (p *placer) lose(path string, dir, file, previous *listing.Node) *listing.Node {
	if p.lost = append(p.lost, wire.Path(path)); file.Class != pack.Source && dir.Class == pack.Source {
		p.private = append(p.private, wire.Path(path))
	}
	if !previous.IsFile() || previous.Class != file.Class {
		return nil
	}
	older := *previous
	older.Stamp = listing.Stamp{}
	return &older
}

func (p *placer) file(path string, file *listing.Node) (_ *listing.Node, found bool) {
	if placed, done := p.done[file]; done {
		return placed, true
	}
	pieces, offset := slices.Clone(file.Pieces), int64(0)
	for i, piece := range file.Pieces {
		if !piece.IsHole() && (p.survives == nil || !p.survives(piece.Block.Object)) {
			if pieces[i], found = p.borrow(file.Class, piece); !found {
				if pieces[i], found = p.storeAgain(path, offset, file, piece); !found {
					return nil, false
				}
			}
		}
		offset += int64(piece.Size)
	}
	placed := new(*file)
	// A place that is new is not compared, as the writer is still filling it in.
	if placed.Pieces = pieces; p.survives == nil && slices.EqualFunc(pieces, file.Pieces, pack.Piece.Equal) {
		placed = file
	}
	p.done[file] = placed
	return placed, true
}

func (p *placer) borrow(class pack.Class, piece pack.Piece) (pack.Piece, bool) {
	for {
		if lent, found := p.lent[lentKey{class, piece.Hash}]; found || len(p.lenders) == 0 || p.err != nil {
			return lent, found && lent.Size == piece.Size && (p.inArchive || lent.Block.Layer == 0)
		}
		var tree *listing.Node
		if _, tree, p.err = p.Log.Tree(p.ctx, p.lenders[0], wslog.Held{}); p.err == nil {
			p.lend(tree)
		}
		p.lenders = p.lenders[1:]
	}
}

// storeAgain takes a piece from the disk or, if that has changed, from where it may still be.
func (p *placer) storeAgain(path string, offset int64, file *listing.Node, piece pack.Piece) (_ pack.Piece, stored bool) {
	if p.survives == nil || p.err != nil {
		return piece, false
	}
	content := scan.ReadPiece(p.cursor, path, offset, piece)
	if content == nil {
		var err error
		if content, err = p.Log.Reader.Load(p.ctx, []pack.Piece{piece}); err != nil {
			if !errors.Is(err, wire.ErrCorrupt) {
				p.err = err
			}
			return piece, false
		}
	}
	piece, p.err = p.lane.Put(file.Class, file.IsText(), piece.Hash, content)
	return piece, p.err == nil
}
