package pack

import (
	"bytes"
	"encoding/binary"
	"errors"
	"hash/crc32"
	"testing"

	"github.com/cairn-workspaces/cairn/internal/wire"
)

func resumFrame(frame []byte) []byte {
	binary.LittleEndian.PutUint32(frame, crc32.ChecksumIEEE(frame[4:]))
	return frame
}

func readFrame(data []byte, scratch *[]byte) ([]byte, error) {
	frame, _, err := NextFrame(data)
	if err != nil {
		return nil, err
	}
	return Inflate(frame, 1<<20, scratch)
}

func FuzzFrame(f *testing.F) {
	for _, content := range []string{"", "raw", string(bytes.Repeat([]byte("compressible "), 50))} {
		f.Add(AppendFrame(nil, []byte(content)))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		data = data[:min(len(data), 1<<20)]
		if content, err := readFrame(AppendFrame(nil, data), new([]byte)); err != nil || !bytes.Equal(content, data) {
			t.Fatalf("a frame of %q gives %q, %v", data, content, err)
		}
		if len(data) < frameHeader {
			return
		}
		data = bytes.Clone(data)
		binary.LittleEndian.PutUint32(data[5:], uint32(len(data)-frameHeader))
		content, err := readFrame(resumFrame(data), new([]byte))
		if err == nil && len(content) != int(binary.LittleEndian.Uint32(data[9:])) || err != nil && !errors.Is(err, wire.ErrCorrupt) {
			t.Fatalf("got %d bytes, %v", len(content), err)
		}
	})
}

func TestBombsAreRefusedInLittleMemory(t *testing.T) {
	bomb := AppendFrame(nil, make([]byte, 16<<20))
	for _, claimed := range []uint32{0, 1000, 16 << 20, 1<<32 - 1} {
		binary.LittleEndian.PutUint32(bomb[9:], claimed)
		var scratch []byte
		if _, err := readFrame(resumFrame(bomb), &scratch); !errors.Is(err, wire.ErrCorrupt) || cap(scratch) > 4096 {
			t.Errorf("a bomb that claims %d bytes took %d, and gave %v", claimed, cap(scratch), err)
		}
	}
}
