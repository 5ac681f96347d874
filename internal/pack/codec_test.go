package pack

import (
	"errors"
	"slices"
	"testing"

	"github.com/cairn-workspaces/cairn/internal/wire"
)

func encodePieces(pieces []Piece) (data []byte) {
	var encoder Encoder
	for _, piece := range pieces {
		data = encoder.Append(data, piece, false)
	}
	return data
}

func decodePieces(data []byte) (pieces []Piece, err error) {
	var decoder Decoder
	d := wire.NewDecoder(data)
	for d.Left() > 0 {
		pieces = append(pieces, Piece{})
		decoder.Read(d, &pieces[len(pieces)-1], false)
	}
	return pieces, d.Err()
}

func FuzzPieces(f *testing.F) {
	inEntry := &Block{Object: Object{Entry: MaxEntry}, Offset: 32, Length: 100, Hash: wire.Hash{7}}
	inPack := &Block{Object: Object{Pack: sampleID}, Offset: MaxObject, Length: frameHeader}
	sample := []Piece{
		{Hash: wire.Hash{1}, Block: inEntry, Size: 10}, {Hash: wire.Hash{2}, Block: inEntry, Offset: 10, Size: MaxChunk},
		{Size: MaxHole}, {Block: inPack, Offset: MaxBlock, Size: 1}, {Block: new(*inEntry), Offset: 3, Size: 1},
	}
	if back, err := decodePieces(encodePieces(sample)); err != nil || !slices.EqualFunc(back, sample, Piece.Equal) {
		f.Fatalf("the sample came back as %v, %v", back, err)
	}
	f.Add(encodePieces(sample))
	f.Add([]byte{0, 0})
	f.Add([]byte{2})
	f.Fuzz(func(t *testing.T, data []byte) {
		pieces, err := decodePieces(data)
		if errors.Is(err, wire.ErrCorrupt) {
			return
		}
		for _, p := range pieces {
			if p.Size == 0 || !p.IsHole() && (p.Size > MaxChunk || p.Offset > MaxBlock || p.Block.Validate() != nil) {
				t.Fatalf("%+v was let through", p)
			}
		}
		if back, err := decodePieces(encodePieces(pieces)); err != nil || !slices.EqualFunc(back, pieces, Piece.Equal) {
			t.Fatalf("%v came back as %v, %v", pieces, back, err)
		}
	})
}
