package pack

import (
	"encoding/binary"
	"hash/crc32"

	"github.com/cairn-workspaces/cairn/internal/wire"
)

// A pack starts with its magic, version, flags, class, id and length, and a
// checksum of those. Frames follow, to its end.
const (
	packMagic  = "CAIRNP"
	packHeader = len(packMagic) + 3 + len(wire.ID{}) + 4 + 4
)

// Overhead is the bytes of a pack that lie in no block.
const Overhead = int64(packHeader)

// putHeader fills in the first packHeader bytes of a finished pack.
func putHeader(data []byte, class Class, id wire.ID) {
	header := data[:copy(data, packMagic)]
	header = append(header, wire.Version, 0, byte(class))
	header = append(header, id[:]...)
	header = binary.LittleEndian.AppendUint32(header, uint32(len(data)))
	binary.LittleEndian.PutUint32(data[len(header):], crc32.ChecksumIEEE(header))
}

// Check verifies every byte of a pack, also those that no listing names.
func Check(data []byte, id wire.ID) error {
	const idAt, lengthAt, sumAt = len(packMagic) + 3, packHeader - 8, packHeader - 4
	if len(data) < packHeader || string(data[:len(packMagic)]) != packMagic ||
		crc32.ChecksumIEEE(data[:sumAt]) != binary.LittleEndian.Uint32(data[sumAt:]) {
		return wire.Corruptf("the pack's header does not match its checksum")
	}
	if err := wire.CheckVersion(data[len(packMagic)], data[len(packMagic)+1]); err != nil {
		return err
	}
	if own := wire.ID(data[idAt:lengthAt]); own != id {
		return wire.Corruptf("it holds pack %s", own)
	}
	if length := binary.LittleEndian.Uint32(data[lengthAt:]); int64(length) != int64(len(data)) {
		return wire.Corruptf("the pack has %d bytes of %d", len(data), length)
	}
	for rest := data[packHeader:]; len(rest) > 0; {
		var err error
		if _, rest, err = NextFrame(rest); err != nil {
			return err
		}
	}
	return nil
}
