package pack

import (
	"bytes"
	"encoding/binary"
	"io"
	"slices"
	"sync"

	"github.com/klauspost/compress/gzip"

	"github.com/cairn-workspaces/cairn/internal/wire"
)

// An archive's blocks are gzip members. Joined, they are one gzip stream to any
// other program, while Cairn reads each on its own, like a block of a pack.

var (
	memberWriters = sync.Pool{New: func() any { return must(gzip.NewWriterLevel(nil, gzip.BestSpeed)) }}
	memberReaders = sync.Pool{New: func() any { return new(gzip.Reader) }}
)

// Member compresses a block of an archive.
func Member(content []byte) []byte {
	out := bytes.NewBuffer(make([]byte, 0, len(content)/3))
	w := memberWriters.Get().(*gzip.Writer)
	defer memberWriters.Put(w)
	w.Reset(out)
	_, _ = w.Write(content) // a buffer does not fail
	_ = w.Close()
	return out.Bytes()
}

// inflate returns the content of the block's checked frame, as Inflate does.
func (b *Block) inflate(frame []byte, scratch *[]byte) ([]byte, error) {
	if b.Layer == 0 {
		return Inflate(frame, MaxBlock, scratch)
	}
	size := binary.LittleEndian.Uint32(frame[len(frame)-4:])
	if size > MaxBlock {
		return nil, wire.Corruptf("a block claims %d bytes, over the limit of %d", size, MaxBlock)
	}
	r := memberReaders.Get().(*gzip.Reader)
	defer memberReaders.Put(r)
	*scratch = slices.Grow((*scratch)[:0], int(size))[:size]
	err := r.Reset(bytes.NewReader(frame))
	if err == nil {
		_, err = io.ReadFull(r, *scratch)
	}
	if err != nil {
		return nil, wire.Corruptf("a block does not decompress: %w", err)
	}
	return *scratch, nil
}
