package local

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/cairn-workspaces/cairn/internal/pack"
	"github.com/cairn-workspaces/cairn/internal/wire"
)

// A spare is a list of stored pieces that the directory's listing does not name,
// so that they need not be uploaded again: a pack of a capture that was killed,
// or what a save dropped, such as a node_modules about to be reinstalled. Spares
// only ever save work, so failures to keep them are ignored. Each is good only for
// the collection that is in its name.
const (
	attemptEnding = ".attempt"
	droppedEnding = ".dropped"
	keptDropped   = 8
)

// Spare is pieces of one class.
type Spare struct {
	Class  pack.Class
	Pieces []pack.Piece
	// Attempt is set if the pieces are one pack, whose upload may not have finished.
	Attempt bool
}

func (f *Folder) writeSpare(name string, class pack.Class, pieces []pack.Piece) {
	var encoder pack.Encoder
	var body []byte
	for _, piece := range pieces {
		body = encoder.Append(body, piece, false)
	}
	_ = os.WriteFile(f.path("spare", name), appendRecord(nil, byte(class), body), 0o600)
}

func spareStart(collected uint64) string { return fmt.Sprintf("%012d-", collected) }

// NoteAttempt records a pack's pieces, before it is uploaded.
func (f *Folder) NoteAttempt(collected uint64, p pack.Pack) {
	f.writeSpare(spareStart(collected)+p.ID.String()+attemptEnding, p.Class, p.Pieces)
}

// NoteDropped records pieces that a save no longer names.
func (f *Folder) NoteDropped(collected uint64, class pack.Class, pieces []pack.Piece) {
	f.writeSpare(fmt.Sprintf("%s%020d-%d%s", spareStart(collected), time.Now().UnixNano(), class, droppedEnding), class, pieces)
	f.trimSpares(droppedEnding, keptDropped)
}

// ForgetAttempts is for when a capture has made use of them.
func (f *Folder) ForgetAttempts() { f.trimSpares(attemptEnding, 0) }

func (f *Folder) trimSpares(ending string, keep int) {
	files, _ := os.ReadDir(f.path("spare"))
	files = slices.DeleteFunc(files, func(file os.DirEntry) bool { return !strings.HasSuffix(file.Name(), ending) })
	for _, file := range files[:max(len(files)-keep, 0)] {
		_ = os.Remove(f.path("spare", file.Name()))
	}
}

// Spares returns those that can be read.
func (f *Folder) Spares(collected uint64) (spares []Spare) {
	files, _ := os.ReadDir(f.path("spare"))
	for _, file := range files {
		if !strings.HasPrefix(file.Name(), spareStart(collected)) {
			continue
		}
		data, _ := os.ReadFile(f.path("spare", file.Name()))
		record, _ := nextRecord(data)
		if len(record) < 2 || pack.Class(record[0]) > pack.State {
			continue
		}
		spare := Spare{Class: pack.Class(record[0]), Attempt: strings.HasSuffix(file.Name(), attemptEnding)}
		var decoder pack.Decoder
		d := wire.NewDecoder(record[1:])
		for d.Left() > 0 {
			spare.Pieces = append(spare.Pieces, pack.Piece{})
			decoder.Read(d, &spare.Pieces[len(spare.Pieces)-1], false)
		}
		if d.Err() == nil {
			spares = append(spares, spare)
		}
	}
	return spares
}
