package sealed

import (
	"crypto/cipher"
	"encoding/binary"
	"math"

	"github.com/cairn-workspaces/cairn/internal/store"
)

// Both formats are age's STREAM: chunks of one size, whose nonce is their number and whether they are the last.
const (
	chunkSize = 64 << 10
	tagSize   = 16
)

// layout is where a format puts what is not content. All its sizes are even, so that
// a reader with no key sees the same entries as bases, and finds out from one that it needs a key.
type layout struct {
	header int64 // once, before the chunks
	prefix int64 // before each chunk
}

func (l layout) sealedChunk() int64 { return l.prefix + chunkSize + tagSize }

func (l layout) sealedSize(plain int64) int64 {
	return l.header + plain + max((plain+chunkSize-1)/chunkSize, 1)*(l.prefix+tagSize)
}

// plainSize is zero for an object that is too short to be sealed. Reading it shows the damage.
func (l layout) plainSize(sealed int64) int64 {
	body := max(sealed-l.header, 0)
	return body/l.sealedChunk()*chunkSize + max(body%l.sealedChunk()-l.prefix-tagSize, 0)
}

// span returns the first chunk of a plain range, and the stored range of all its chunks.
func (l layout) span(part store.Range) (first int64, stored store.Range) {
	const farthest = math.MaxInt64 / 4 // no object reaches there, and nothing overflows below it
	offset := min(part.Offset, farthest)
	if part.Length == 0 { // a byte early, as it may start at the very end
		first = max(offset-1, 0) / chunkSize
		return first, store.Range{Offset: l.header + first*l.sealedChunk()}
	}
	first = offset / chunkSize
	chunks := (offset+min(part.Length, farthest)-1)/chunkSize - first + 1
	return first, store.Range{Offset: l.header + first*l.sealedChunk(), Length: chunks * l.sealedChunk(), AtMost: true}
}

// stream seals or opens the chunks of one object.
type stream struct {
	aead           cipher.AEAD
	header, prefix []byte
	nonce          [12]byte
}

func (s *stream) nonceOf(chunk int64, last bool) []byte {
	binary.BigEndian.PutUint64(s.nonce[3:], uint64(chunk))
	if s.nonce[11] = 0; last {
		s.nonce[11] = 1
	}
	return s.nonce[:]
}

// seal appends one chunk, and before the first the header.
func (s *stream) seal(out, plain []byte, chunk int64, last bool) []byte {
	if chunk == 0 {
		out = append(out, s.header...)
	}
	return s.aead.Seal(append(out, s.prefix...), s.nonceOf(chunk, last), plain, nil)
}

func (s *stream) layout() layout { return layout{int64(len(s.header)), int64(len(s.prefix))} }

func (s *stream) sealAll(plain []byte) []byte {
	out := make([]byte, 0, s.layout().sealedSize(int64(len(plain))))
	chunk := int64(0)
	for ; len(plain) > chunkSize; chunk, plain = chunk+1, plain[chunkSize:] {
		out = s.seal(out, plain[:chunkSize], chunk, false)
	}
	return s.seal(out, plain, chunk, true)
}

// open decrypts a chunk into out, which has room and does not overlap it. A full chunk may be the last or not.
func (s *stream) open(out, sealed []byte, chunk int64) (plain []byte, last, ok bool) {
	if len(sealed) < len(s.prefix) || string(sealed[:len(s.prefix)]) != string(s.prefix) {
		return nil, false, false
	}
	if sealed = sealed[len(s.prefix):]; len(sealed) == chunkSize+tagSize {
		if plain, err := s.aead.Open(out[:0], s.nonceOf(chunk, false), sealed, nil); err == nil {
			return plain, false, true
		}
	}
	plain, err := s.aead.Open(out[:0], s.nonceOf(chunk, true), sealed, nil)
	return plain, true, err == nil
}
