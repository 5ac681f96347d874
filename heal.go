package cairn

import (
	"context"
	"slices"

	"github.com/cairn-workspaces/cairn/internal/collect"
	"github.com/cairn-workspaces/cairn/internal/fsys"
	"github.com/cairn-workspaces/cairn/internal/listing"
	"github.com/cairn-workspaces/cairn/internal/pack"
	"github.com/cairn-workspaces/cairn/internal/scan"
	"github.com/cairn-workspaces/cairn/internal/verify"
	"github.com/cairn-workspaces/cairn/internal/wire"
	"github.com/cairn-workspaces/cairn/internal/wslog"
)

// heal has a collection store damaged content anew. The directory needs no local state for
// that: it is looked at wherever any checkpoint had the content.
func (w *Workspace) heal(ctx context.Context, found *verify.Report) error {
	log := w.newLog()
	state, err := log.Load(ctx, wslog.State{})
	if err != nil {
		return err
	}
	heal := &collect.Heal{Damaged: map[pack.Object]bool{}, Find: func(wire.Hash) []byte { return nil }}
	for _, problem := range found.Problems {
		heal.Damaged[problem.Stored] = true
	}
	// Whatever cannot be read of these is only one source fewer.
	if archived, err := log.ArchiveTree(ctx, state.Archive.Tarballs()...); err == nil {
		for node := range archived.Nodes() {
			heal.Archived = append(heal.Archived, node.Pieces...)
		}
	}
	if root, err := fsys.OpenRoot(w.root); err == nil {
		defer root.Close()
		cursor := fsys.NewCursor(root)
		defer cursor.Close()
		if w.stored == nil {
			heal.Find = finder(cursor, found.Spoilt)
		}
	}
	_, err = w.collect(ctx, collect.Options{Grace: DefaultGrace, Heal: heal})
	return err
}

// finder returns content by its hash, from wherever on a disk some files would have it.
func finder(cursor *fsys.Cursor, files []listing.Change) func(wire.Hash) []byte {
	type place struct {
		path   string
		offset int64
		size   uint32
	}
	places := map[wire.Hash][]place{}
	for _, file := range files {
		offset := int64(0)
		for _, piece := range file.New.Pieces {
			if at := (place{file.Path, offset, piece.Size}); !piece.IsHole() && !slices.Contains(places[piece.Hash], at) {
				places[piece.Hash] = append(places[piece.Hash], at)
			}
			offset += int64(piece.Size)
		}
	}
	return func(hash wire.Hash) []byte {
		for _, at := range places[hash] {
			if content := scan.ReadPiece(cursor, at.path, at.offset, pack.Piece{Hash: hash, Size: at.size}); content != nil {
				return content
			}
		}
		return nil
	}
}
