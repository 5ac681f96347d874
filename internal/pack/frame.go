package pack

import (
	"crypto/sha256"
	"encoding/binary"
	"hash/crc32"
	"runtime"
	"slices"
	"sync"

	"github.com/klauspost/compress/zstd"

	"github.com/cairn-workspaces/cairn/internal/wire"
)

const (
	// MaxBlock bounds a block's decompressed size. Content blocks stay near
	// blockTarget; only the listing of a huge file comes close to this.
	MaxBlock = 64 << 20
	// MaxObject bounds a pack or a log entry.
	MaxObject = 128 << 20

	// A frame starts with a checksum of the rest, the codec, the payload's
	// length and the decompressed size.
	frameHeader = 4 + 1 + 4 + 4

	codecRaw  = 0
	codecZstd = 1

	// decodeSlack lets the decompressor use its fast, over-copying loops.
	decodeSlack = 64
)

// Workers is how many goroutines share work that is bound by the processor.
// The cap keeps memory flat on large machines.
func Workers() int { return min(runtime.GOMAXPROCS(0), 8) }

var (
	// The next level saves a twentieth of the bytes, for a fifth more of a first checkpoint's time.
	encoder      = encoderAt(zstd.SpeedFastest)
	tightEncoder = encoderAt(zstd.SpeedBetterCompression)
	decoder      = sync.OnceValue(func() *zstd.Decoder {
		return must(zstd.NewReader(nil, zstd.WithDecodeAllCapLimit(true), zstd.WithDecoderMaxMemory(MaxBlock+decodeSlack),
			zstd.WithDecoderConcurrency(Workers())))
	})
)

func encoderAt(level zstd.EncoderLevel) func() *zstd.Encoder {
	return sync.OnceValue(func() *zstd.Encoder {
		return must(zstd.NewWriter(nil, zstd.WithEncoderLevel(level), zstd.WithWindowSize(blockTarget), zstd.WithEncoderConcurrency(Workers())))
	})
}

// must is for constructors that fail only on bad options.
func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// AppendFrame compresses content, at most MaxBlock bytes, into a frame.
func AppendFrame(out, content []byte) []byte { return appendFrame(encoder(), out, content) }

func appendFrame(encoder *zstd.Encoder, out, content []byte) []byte {
	start := len(out)
	out = append(out, make([]byte, frameHeader)...)
	out = encoder.EncodeAll(content, out)
	codec := byte(codecZstd)
	if len(out)-start-frameHeader >= len(content) {
		codec, out = codecRaw, append(out[:start+frameHeader], content...)
	}
	frame := out[start:]
	frame[4] = codec
	binary.LittleEndian.PutUint32(frame[5:], uint32(len(frame)-frameHeader))
	binary.LittleEndian.PutUint32(frame[9:], uint32(len(content)))
	binary.LittleEndian.PutUint32(frame, crc32.ChecksumIEEE(frame[4:]))
	return out
}

// NextFrame splits the first frame off data, and checks its checksum.
func NextFrame(data []byte) (frame, rest []byte, err error) {
	if len(data) < frameHeader {
		return nil, nil, wire.Corruptf("a block is cut short")
	}
	end := frameHeader + int64(binary.LittleEndian.Uint32(data[5:]))
	if end > int64(len(data)) || crc32.ChecksumIEEE(data[4:end]) != binary.LittleEndian.Uint32(data) {
		return nil, nil, wire.Corruptf("a block does not match its checksum")
	}
	return data[:end], data[end:], nil
}

// Inflate returns the content of a frame that has been checked, which must be
// at most limit bytes. The result aliases the frame or *scratch, which it grows
// as needed.
func Inflate(frame []byte, limit int, scratch *[]byte) ([]byte, error) {
	codec, payload := frame[4], frame[frameHeader:]
	size := int(binary.LittleEndian.Uint32(frame[9:]))
	if size < 0 || size > limit {
		return nil, wire.Corruptf("a block claims %d bytes, over the limit of %d", size, limit)
	}
	content := payload
	switch codec {
	case codecRaw:
	case codecZstd:
		*scratch = slices.Grow((*scratch)[:0], size+decodeSlack)
		var err error
		if content, err = decoder().DecodeAll(payload, *scratch); err != nil {
			return nil, wire.Corruptf("a block does not decompress: %w", err)
		}
	default:
		return nil, wire.Corruptf("a block has the unknown codec %d", codec)
	}
	if len(content) != size {
		return nil, wire.Corruptf("a block holds %d bytes and claims %d", len(content), size)
	}
	return content, nil
}

// holds reports whether frame is the intact frame that b names.
func (b *Block) holds(frame []byte) bool {
	return len(frame) >= frameHeader && sha256.Sum256(frame) == b.Hash
}

// Inline returns content as a piece at an offset of a log entry, and the frame to put there.
func Inline(entry uint64, offset int, content []byte) (Piece, []byte) {
	frame := AppendFrame(nil, content)
	block := &Block{Object: Object{Entry: entry}, Offset: int64(offset), Length: uint32(len(frame)), Size: uint32(len(content)), Hash: sha256.Sum256(frame)}
	return Piece{Hash: sha256.Sum256(content), Block: block, Size: block.Size}, frame
}
