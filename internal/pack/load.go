package pack

import (
	"context"
	"errors"
	"io"

	"golang.org/x/sync/errgroup"

	"github.com/cairn-workspaces/cairn/internal/wire"
)

// window is how much content Copy holds at once.
const window = 32 << 20

// Wants groups uses of pieces by the block that holds them, ready for Fetch.
type Wants[Use any] struct {
	Blocks []Block
	Uses   [][]Use // for each block

	index map[Block]int
	last  *Block
	at    int
}

// Add records one use of a block.
func (w *Wants[Use]) Add(block *Block, use Use) {
	if block != w.last { // neighbours mostly share a block
		if w.index == nil {
			w.index = map[Block]int{}
		}
		at, seen := w.index[*block]
		if !seen {
			at = len(w.Blocks)
			w.index[*block] = at
			w.Blocks, w.Uses = append(w.Blocks, *block), append(w.Uses, nil)
		}
		w.last, w.at = block, at
	}
	w.Uses[w.at] = append(w.Uses[w.at], use)
}

func wantsOf(pieces []Piece) (wants Wants[int]) {
	for i, piece := range pieces {
		if !piece.IsHole() {
			wants.Add(piece.Block, i)
		}
	}
	return wants
}

// Each visits the checked content of every piece that is not a hole, in any
// order and on several goroutines. Content is valid only during the visit.
func (r *Reader) Each(ctx context.Context, pieces []Piece, visit func(index int, content []byte) error) error {
	wants := wantsOf(pieces)
	return r.Fetch(ctx, wants.Blocks, func(block Fetched) error {
		for _, i := range wants.Uses[block.Index] {
			content, err := pieces[i].Cut(block.Content)
			if err == nil {
				err = visit(i, content)
			}
			if err != nil {
				return r.Damaged(pieces[i].Block.Object, err)
			}
		}
		return nil
	})
}

// Salvage is Each for pieces of which some may be damaged. It visits all the others, once.
func (r *Reader) Salvage(ctx context.Context, pieces []Piece, visit func(index int, content []byte)) error {
	wants := wantsOf(pieces)
	done := make([]bool, len(wants.Blocks))
	fetch := func(first, end int) error {
		return r.Fetch(ctx, wants.Blocks[first:end], func(block Fetched) error {
			for _, i := range wants.Uses[first+block.Index] {
				if content, err := pieces[i].Cut(block.Content); err == nil {
					visit(i, content)
				}
			}
			done[first+block.Index] = true
			return nil
		})
	}
	if err := fetch(0, len(done)); !errors.Is(err, wire.ErrCorrupt) {
		return err
	}
	var group errgroup.Group
	group.SetLimit(streams)
	for i := range done {
		if !done[i] {
			group.Go(func() error {
				if err := fetch(i, i+1); !errors.Is(err, wire.ErrCorrupt) {
					return err
				}
				return nil
			})
		}
	}
	return group.Wait()
}

// Load returns the pieces joined together. The caller bounds their size.
func (r *Reader) Load(ctx context.Context, pieces []Piece) ([]byte, error) {
	offsets := make([]int, len(pieces)+1)
	for i, piece := range pieces {
		offsets[i+1] = offsets[i] + int(piece.Size)
	}
	joined := make([]byte, offsets[len(pieces)])
	err := r.Each(ctx, pieces, func(i int, content []byte) error {
		copy(joined[offsets[i]:], content)
		return nil
	})
	return joined, err
}

// Copy writes the pieces in order, in bounded memory.
func (r *Reader) Copy(ctx context.Context, w io.Writer, pieces []Piece) error {
	for len(pieces) > 0 {
		if pieces[0].IsHole() {
			if _, err := io.CopyN(w, Zeros{}, int64(pieces[0].Size)); err != nil {
				return err
			}
			pieces = pieces[1:]
			continue
		}
		count, size := 1, int(pieces[0].Size)
		for ; count < len(pieces) && size+int(pieces[count].Size) <= window; count++ {
			size += int(pieces[count].Size)
		}
		content, err := r.Load(ctx, pieces[:count])
		if err != nil {
			return err
		}
		if _, err := w.Write(content); err != nil {
			return err
		}
		pieces = pieces[count:]
	}
	return nil
}

// Zeros reads as an endless hole.
type Zeros struct{}

func (Zeros) Read(into []byte) (int, error) {
	clear(into)
	return len(into), nil
}
