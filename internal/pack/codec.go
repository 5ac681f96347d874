package pack

import (
	"encoding/binary"

	"github.com/cairn-workspaces/cairn/internal/wire"
)

// Encoder writes a stream of pieces. Each block is spelled out where it first
// occurs and numbered from then on, so a place costs a few bytes.
type Encoder struct {
	numbers map[Block]int
	last    *Block
	number  int
	next    uint32 // where a neighbour of the last piece would start
}

// Append writes a piece. With bare, its size and hash are left to the caller.
func (e *Encoder) Append(out []byte, piece Piece, bare bool) []byte {
	if piece.IsHole() {
		return binary.AppendUvarint(append(out, 0), uint64(piece.Size))
	}
	seen := true
	if piece.Block != e.last {
		if e.numbers == nil {
			e.numbers = map[Block]int{}
		}
		if e.number, seen = e.numbers[*piece.Block]; !seen {
			e.number = len(e.numbers) + 1
			e.numbers[*piece.Block] = e.number
		}
		e.last = piece.Block
	}
	out = binary.AppendUvarint(out, uint64(e.number))
	if block := piece.Block; !seen {
		holder := block.Entry
		if block.Layer != 0 {
			holder = MaxEntry + uint64(block.Layer)
		}
		if out = binary.AppendUvarint(out, holder); block.Entry == 0 {
			out = append(out, block.Pack[:]...)
		}
		out = binary.AppendUvarint(out, uint64(block.Offset))
		out = binary.AppendUvarint(out, uint64(block.Length))
		out = binary.AppendUvarint(out, uint64(block.Size))
		out = append(out, block.Hash[:]...)
	}
	out = binary.AppendVarint(out, int64(piece.Offset)-int64(e.next))
	e.next = piece.Offset + piece.Size
	if bare {
		return out
	}
	return append(binary.AppendUvarint(out, uint64(piece.Size)), piece.Hash[:]...)
}

// Decoder reads what an Encoder wrote.
type Decoder struct {
	blocks []*Block
	next   uint32
}

// Read fills in a piece. With bare, the caller has set its size and hash.
func (c *Decoder) Read(d *wire.Decoder, piece *Piece, bare bool) {
	number := int(d.Uint(uint64(len(c.blocks) + 1)))
	if number == 0 {
		if *piece = (Piece{Size: uint32(d.Uint(MaxHole))}); piece.Size == 0 {
			d.Failf("a hole is empty")
		}
		return
	}
	if number > len(c.blocks) {
		c.blocks = append(c.blocks, readBlock(d))
	}
	offset := int64(c.next) + d.Int()
	if !bare {
		piece.Size = uint32(d.Uint(MaxChunk))
		d.Fill(piece.Hash[:])
	}
	if offset < 0 || offset > MaxBlock || piece.Size == 0 || piece.Size > MaxChunk {
		d.Failf("a piece is outside the limits")
	}
	piece.Block, piece.Offset = c.blocks[number-1], uint32(offset)
	c.next = piece.Offset + piece.Size
}

func readBlock(d *wire.Decoder) *Block {
	block := new(Block)
	if block.Entry = d.Uint(MaxEntry + uint64(DepsLayer)); block.Entry > MaxEntry {
		block.Entry, block.Layer = 0, Layer(block.Entry-MaxEntry)
	}
	if block.Entry == 0 {
		d.Fill(block.Pack[:])
	}
	block.Offset, block.Length, block.Size = int64(d.Uint(maxTarball)), uint32(d.Uint(MaxObject)), uint32(d.Uint(MaxBlock))
	d.Fill(block.Hash[:])
	if block.Validate() != nil {
		d.Failf("a block is outside the limits")
	}
	return block
}
