// Package pack stores content. A piece is a small file or a chunk of a large
// one, named by its SHA-256. Pieces are joined into compressed blocks, and
// blocks lie in a pack, in a tarball or, when there are few, inside a log entry.
//
// Whoever names a piece also says where it lies, so there is no index to load.
// docs/format.md gives the bytes.
package pack

import (
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"strings"
	"time"

	"github.com/cairn-workspaces/cairn/internal/wire"
)

// Class says who may see content and when it is restored. A block, and a pack,
// holds one class only.
type Class uint8

// The classes. The first three are stored as these numbers.
const (
	Source  Class = iota // what git would track
	Deps                 // installed dependencies
	State                // ignored files, secrets, databases and every .git
	Meta                 // listings and history; no path has it
	Scratch              // never stored
)

func (c Class) String() string {
	return [...]string{"source", "deps", "state", "meta", "scratch"}[c]
}

// MaxEntry is the highest number that a log entry can have.
const MaxEntry = 999_999_999_999

// Layer is which tarball of an archive an object is. These numbers are stored.
type Layer uint8

// The layers.
const (
	RestLayer Layer = iota + 1 // all but deps
	DepsLayer
)

// maxTarball is the largest object that S3 takes.
const maxTarball = 5 << 40

// Object is a log entry or, if Entry is zero, a pack. With a Layer it is a tarball,
// and Pack is its id.
type Object struct {
	Entry uint64  `json:"entry,omitempty"`
	Pack  wire.ID `json:"pack,omitzero"`
	Layer Layer   `json:"layer,omitempty"`
}

// NewTarball returns an object whose id starts with the time, so that someone who
// has only tar can tell the newest by its name.
func NewTarball(layer Layer) Object {
	o := Object{Pack: wire.NewID(), Layer: layer}
	copy(o.Pack[:], binary.BigEndian.AppendUint64(nil, uint64(time.Now().UnixMilli()))[8-timeBytes:])
	return o
}

const timeBytes = 6

// Name returns the object's name in the store. Entries count down, so that
// the newest lists first.
func (o Object) Name(workspace string) string {
	switch {
	case o.Entry != 0:
		return fmt.Sprintf("%s/log/%012d", workspace, MaxEntry-o.Entry)
	case o.Layer == 0:
		return workspace + "/packs/" + o.Pack.String()
	}
	made := time.UnixMilli(int64(binary.BigEndian.Uint64(o.Pack[:]) >> (64 - 8*timeBytes))).UTC()
	layer := "rest"
	if o.Layer == DepsLayer {
		layer = "deps"
	}
	return fmt.Sprintf("%s/archives/%s-%x-%s.tar.gz", workspace, made.Format("20060102T150405.000Z"), o.Pack[timeBytes:], layer)
}

// Below returns the object's name below its workspace.
func (o Object) Below() string { return o.Name("")[1:] }

// IsTarball reports whether a name below a workspace is that of a tarball.
func IsTarball(name string) bool {
	return strings.HasPrefix(name, "archives/") && (strings.HasSuffix(name, "-rest.tar.gz") || strings.HasSuffix(name, "-deps.tar.gz"))
}

// IsSlot reports whether it is that of a tarball whose time is zero, which may be written again.
func IsSlot(name string) bool {
	return IsTarball(name) && strings.HasPrefix(name, "archives/19700101T000000.000Z")
}

// Block says where a block's frame lies.
type Block struct {
	Object
	Offset int64     `json:"offset"`
	Length uint32    `json:"length"` // of the frame
	Hash   wire.Hash `json:"hash"`   // of the frame
	// Size is that of its content, by which collection tells how much of it is in use. It is zero in a tarball.
	Size uint32 `json:"size,omitempty"`
}

// Validate checks a reference that was read from the store.
func (b *Block) Validate() error {
	if b.Length < frameHeader || b.Length > frameHeader+MaxBlock || b.Size > MaxBlock || b.Offset < 0 || b.Offset > maxTarball || b.Entry > MaxEntry ||
		b.Layer == 0 && b.Offset > MaxObject || b.Layer != 0 && (b.Layer > DepsLayer || b.Entry != 0) {
		return wire.Corruptf("a block of %d bytes at offset %d is outside the limits", b.Length, b.Offset)
	}
	return nil
}

// Piece is a run of content and its place in a block. A piece with no block is
// a hole: Size zeros that take no space, with no hash.
type Piece struct {
	Hash   wire.Hash `json:"hash"`
	Block  *Block    `json:"block"`
	Offset uint32    `json:"offset"` // in the decompressed block
	Size   uint32    `json:"size"`
}

// MaxHole is the longest hole that one piece stands for.
const MaxHole = 1 << 30

// IsHole reports whether the piece stands for unwritten zeros.
func (p Piece) IsHole() bool { return p.Block == nil }

// Equal reports whether both name the same bytes in the same place.
func (p Piece) Equal(q Piece) bool {
	return p.Hash == q.Hash && p.Offset == q.Offset && p.Size == q.Size &&
		(p.Block == q.Block || p.Block != nil && q.Block != nil && *p.Block == *q.Block)
}

// Cut returns the piece's bytes from its decompressed block, checked against its hash.
func (p Piece) Cut(block []byte) ([]byte, error) {
	if !p.Fits(block) || sha256.Sum256(block[p.Offset:][:p.Size]) != p.Hash {
		return nil, wire.Corruptf("content %.12s does not match its hash", p.Hash)
	}
	return block[p.Offset:][:p.Size], nil
}

// Fits reports whether the piece lies within its decompressed block.
func (p Piece) Fits(block []byte) bool { return uint64(p.Offset)+uint64(p.Size) <= uint64(len(block)) }
