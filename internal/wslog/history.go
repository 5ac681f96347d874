package wslog

import (
	"context"
	"encoding/json"
	"slices"

	"github.com/cairn-workspaces/cairn/internal/pack"
	"github.com/cairn-workspaces/cairn/internal/wire"
)

const (
	// A base moves rows to a page when it has this many, or their JSON is this long.
	pageRows  = 128
	pageBytes = 64 << 10
	// keptRows stay in every base, so that a writer knows the latest turns.
	keptRows = 16
)

// turnPage moves the older of a base's recent checkpoints to a page, if it is time.
func (s *State) turnPage(lane *pack.Lane) error {
	count := len(s.Recent) - keptRows
	if count <= 0 {
		return nil
	}
	rows, err := json.Marshal(s.Recent[:count])
	if err != nil || count < pageRows && len(rows) < pageBytes {
		return err
	}
	piece, err := putAlone(lane, rows)
	s.Pages = append(slices.Clip(s.Pages), Page{First: s.Recent[0].Number, Count: uint64(count), Piece: piece})
	s.Recent = s.Recent[count:]
	return err
}

// History returns the checkpoints numbered from first to last, oldest first, as
// far as they exist. It reads only the pages that hold them.
func (l *Log) History(ctx context.Context, state State, first, last uint64) ([]Checkpoint, error) {
	var pages []Page
	var pieces []pack.Piece
	for _, page := range state.Pages {
		if page.First <= last && page.First+page.Count > first {
			pages, pieces = append(pages, page), append(pieces, page.Piece)
		}
	}
	runs := make([][]Checkpoint, len(pages))
	err := l.Each(ctx, pieces, func(i int, content []byte) (err error) {
		runs[i], err = DecodePage(content, pages[i])
		return err
	})
	if err != nil {
		return nil, err
	}
	return slices.DeleteFunc(slices.Concat(append(runs, state.Recent)...), func(row Checkpoint) bool {
		return row.Number < first || row.Number > last
	}), nil
}

// DecodePage reads the content of a page.
func DecodePage(content []byte, page Page) ([]Checkpoint, error) {
	var rows []Checkpoint
	if decodeJSON(content, &rows) != nil || uint64(len(rows)) != page.Count || !inSequence(rows, page.First) {
		return nil, wire.Corruptf("the page of history from checkpoint %d does not hold its checkpoints", page.First)
	}
	return rows, nil
}
