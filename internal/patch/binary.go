package patch

import (
	"bytes"
	"compress/zlib"
	"encoding/binary"
	"slices"
)

const (
	base85Digits = "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz!#$%&()*+-;<=>?@^_`{|}~"
	// lengthMarks starts each line with its number of bytes, from 1 up.
	lengthMarks = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz"
)

// binaryBody writes both directions, so that the patch can be reversed.
func (p printer) binaryBody(before, after []byte) error {
	p.printf("GIT binary patch\n")
	if err := p.binaryHunk(before, after); err != nil {
		return err
	}
	return p.binaryHunk(after, before)
}

func (p printer) binaryHunk(from, to []byte) error {
	const worthwhile = 64 // common bytes that outweigh a delta's own framing
	kind, data := "literal", to
	if prefix, suffix := commonEnds(from, to); prefix+suffix >= worthwhile+len(to)/16 {
		kind, data = "delta", spliceDelta(from, to, prefix, suffix)
	}
	var deflated bytes.Buffer
	z, err := zlib.NewWriterLevel(&deflated, zlib.BestSpeed)
	if err != nil {
		return err
	}
	if _, err := z.Write(data); err != nil {
		return err
	}
	if err := z.Close(); err != nil {
		return err
	}

	p.printf("%s %d\n", kind, len(data))
	var text []byte
	for row := range slices.Chunk(deflated.Bytes(), len(lengthMarks)) {
		text = append(appendBase85(text[:0], row), '\n')
		p.line(lengthMarks[len(row)-1], text)
	}
	p.printf("\n")
	return nil
}

// spliceDelta builds a delta, in the format of git's packs, that copies the
// common ends and spells out the middle.
func spliceDelta(from, to []byte, prefix, suffix int) []byte {
	const maxInsert = 0x7f
	delta := binary.AppendUvarint(nil, uint64(len(from)))
	delta = binary.AppendUvarint(delta, uint64(len(to)))
	delta = appendCopy(delta, 0, prefix)
	for piece := range slices.Chunk(to[prefix:len(to)-suffix], maxInsert) {
		delta = append(append(delta, byte(len(piece))), piece...)
	}
	return appendCopy(delta, len(from)-suffix, len(from))
}

func appendCopy(delta []byte, start, end int) []byte {
	const (
		fullCopy = 0xff // a copy with all four bytes of offset and all three of size
		maxCopy  = 1<<24 - 1
	)
	for ; start < end; start += maxCopy {
		size := min(end-start, maxCopy)
		delta = binary.LittleEndian.AppendUint32(append(delta, fullCopy), uint32(start))
		delta = append(delta, byte(size), byte(size>>8), byte(size>>16))
	}
	return delta
}

// appendBase85 writes five digits for every four bytes, padded with zeros.
func appendBase85(text, data []byte) []byte {
	for group := range slices.Chunk(data, 4) {
		var padded [4]byte
		copy(padded[:], group)
		n := binary.BigEndian.Uint32(padded[:])
		var digits [5]byte
		for i := len(digits) - 1; i >= 0; i-- {
			digits[i], n = base85Digits[n%85], n/85
		}
		text = append(text, digits[:]...)
	}
	return text
}
