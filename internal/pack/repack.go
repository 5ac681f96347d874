package pack

import "context"

// Move is a piece that is to lie elsewhere.
type Move struct {
	Piece  *Piece
	Class  Class
	Cached bool // see Lane.Put
}

// Repack gives pieces a place with a writer, and changes them in place. It reads
// only those that the writer does not know. The caller closes the writer.
func (r *Reader) Repack(ctx context.Context, w *Writer, moves []Move) error {
	var wants Wants[Move]
	w.mu.Lock()
	for _, move := range moves {
		if known := w.known[move.Class][move.Piece.Hash]; known != nil {
			*move.Piece = *known
		} else {
			wants.Add(move.Piece.Block, move)
		}
	}
	w.mu.Unlock()
	lanes := make([]*Lane, Workers())
	for i := range lanes {
		lanes[i] = w.Lane()
	}
	return r.Fetch(ctx, wants.Blocks, func(block Fetched) error {
		for _, move := range wants.Uses[block.Index] {
			content, err := move.Piece.Cut(block.Content)
			if err != nil {
				return r.Damaged(move.Piece.Block.Object, err)
			}
			if *move.Piece, err = lanes[block.Worker].Put(move.Class, move.Cached, move.Piece.Hash, content); err != nil {
				return err
			}
		}
		return nil
	})
}
