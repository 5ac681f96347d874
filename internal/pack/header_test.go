package pack

import (
	"bytes"
	"encoding/binary"
	"errors"
	"hash/crc32"
	"testing"

	"github.com/cairn-workspaces/cairn/internal/wire"
)

var sampleID = wire.ID{1, 2, 3}

func samplePack() []byte {
	data := AppendFrame(AppendFrame(make([]byte, packHeader), []byte("raw")), bytes.Repeat([]byte("compressible "), 50))
	putHeader(data, Deps, sampleID)
	return data
}

func TestEveryByteOfAPackIsChecked(t *testing.T) {
	data := samplePack()
	if err := Check(data, sampleID); err != nil {
		t.Fatal(err)
	}
	damaged := [][]byte{append(bytes.Clone(data), 0)}
	for i := range 8 * len(data) {
		flipped := bytes.Clone(data)
		flipped[i/8] ^= 1 << (i % 8)
		damaged = append(damaged, flipped, data[:i/8])
	}
	for _, bad := range damaged {
		if err := Check(bad, sampleID); !errors.Is(err, wire.ErrCorrupt) {
			t.Fatalf("%x gave %v", bad, err)
		}
	}
	if err := Check(data, wire.ID{}); !errors.Is(err, wire.ErrCorrupt) {
		t.Fatalf("a pack under another's name gave %v", err)
	}
}

func TestNewerPackIsRefused(t *testing.T) {
	data := samplePack()
	data[len(packMagic)]++
	binary.LittleEndian.PutUint32(data[packHeader-4:], crc32.ChecksumIEEE(data[:packHeader-4]))
	if err := Check(data, sampleID); !errors.Is(err, wire.ErrNewer) {
		t.Fatalf("got %v", err)
	}
}

func FuzzPack(f *testing.F) {
	f.Add(samplePack(), false)
	f.Add(samplePack()[:packHeader+20], true)
	f.Fuzz(func(t *testing.T, data []byte, mendHeader bool) {
		if data = bytes.Clone(data); mendHeader && len(data) >= packHeader {
			putHeader(data, Source, sampleID)
		}
		if err := Check(data, sampleID); err != nil && !errors.Is(err, wire.ErrCorrupt) && !errors.Is(err, wire.ErrNewer) {
			t.Fatal(err)
		}
	})
}
