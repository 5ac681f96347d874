package scan

import (
	"github.com/cairn-workspaces/cairn/internal/fsys"
	"github.com/cairn-workspaces/cairn/internal/pack"
)

// ReadPiece returns a piece's content from an offset of a file, or nil if that is not there.
func ReadPiece(cursor *fsys.Cursor, path string, offset int64, piece pack.Piece) []byte {
	content, _ := readPart(cursor, path, offset, make([]byte, piece.Size), piece.Hash)
	return content
}
