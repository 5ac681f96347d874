package listing

import (
	"encoding/binary"

	"github.com/cairn-workspaces/cairn/internal/pack"
	"github.com/cairn-workspaces/cairn/internal/wire"
)

// Form says which fields records carry.
type Form uint8

// The forms.
const (
	Stored Form = iota // content, but no stat cache
	Local              // both
	Bare               // the stat cache, for a tree whose content is in no store
)

// A record's tag holds its kind (zero for a removal), its class, and which of
// the optional fields follow.
const (
	tagKind       = 0x03
	tagClassShift = 2
	tagGitID      = 0x10
	tagLink       = 0x20
	tagWhole      = 0x40 // one piece, with the file's own size and hash
)

// encoder writes records, each relative to the one before.
type encoder struct {
	out    []byte
	form   Form
	path   string
	mtime  int64
	stamp  Stamp
	pieces pack.Encoder
}

// Encode returns the records that turn old into now.
func Encode(old, now *Node, form Form) []byte {
	e := encoder{form: form}
	gone := "" // the last directory that went; what it held needs no record
	for change := range Diff(old, now) {
		if gone != "" && Within(change.Path, gone) || form == Stored && sameStored(change.Old, change.New) {
			continue
		}
		if !change.New.IsDir() {
			gone = change.Path
		}
		e.record(change)
	}
	return e.out
}

func (e *encoder) record(change Change) {
	shared := commonPrefix(e.path, change.Path)
	e.out = binary.AppendUvarint(e.out, uint64(shared))
	e.out = wire.AppendBytes(e.out, change.Path[shared:])
	e.path = change.Path
	node := change.New
	if node == nil {
		e.out = append(e.out, 0)
		return
	}
	tag := byte(node.Kind) | byte(node.Class)<<tagClassShift
	if node.GitID != (wire.GitID{}) {
		tag |= tagGitID
	}
	if node.Link != 0 {
		tag |= tagLink
	}
	if e.form != Bare && len(node.Pieces) == 1 && node.Pieces[0].Hash == node.Hash {
		tag |= tagWhole
	}
	e.out = append(e.out, tag, byte(node.Flags))
	e.out = binary.AppendUvarint(e.out, uint64(node.Mode))
	e.out = binary.AppendVarint(e.out, node.MTime-e.mtime)
	e.mtime = node.MTime
	if tag&tagGitID != 0 {
		e.out = binary.AppendUvarint(append(e.out, node.GitID[:]...), uint64(node.Lines))
	}
	if tag&tagLink != 0 {
		e.out = binary.LittleEndian.AppendUint64(e.out, node.Link)
	}
	switch node.Kind {
	case Symlink:
		e.out = wire.AppendBytes(e.out, node.Target)
	case File:
		e.out = append(binary.AppendUvarint(e.out, uint64(node.Size)), node.Hash[:]...)
		if tag&tagWhole != 0 {
			e.out = e.pieces.Append(e.out, node.Pieces[0], true)
		} else if e.form != Bare {
			e.chunks(change.Old, node.Pieces)
		}
	}
	if e.form != Stored {
		e.out = binary.AppendVarint(e.out, int64(node.Stamp.Inode-e.stamp.Inode))
		e.out = binary.AppendVarint(e.out, node.Stamp.CTime-e.stamp.CTime)
		e.out = binary.LittleEndian.AppendUint64(e.out, node.Stamp.Rest)
		e.stamp = node.Stamp
	}
}

// chunks writes a file's pieces as runs of its previous version's, and new
// pieces between them. So a small edit to a huge file makes a small record.
func (e *encoder) chunks(old *Node, pieces []pack.Piece) {
	var previous []pack.Piece
	if old != nil {
		previous = old.Pieces
	}
	places := make(map[wire.Hash]int, len(previous))
	for i := len(previous) - 1; i >= 0; i-- {
		places[previous[i].Hash] = i
	}
	for len(pieces) > 0 {
		start, known := places[pieces[0].Hash]
		run := 0
		for known && run < len(pieces) && start+run < len(previous) && pieces[run].Equal(previous[start+run]) {
			run++
		}
		e.out = binary.AppendUvarint(e.out, uint64(run))
		if run > 0 {
			e.out = binary.AppendUvarint(e.out, uint64(start))
		} else {
			e.out = e.pieces.Append(e.out, pieces[0], false)
		}
		pieces = pieces[max(run, 1):]
	}
}
