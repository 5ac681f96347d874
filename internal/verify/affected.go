package verify

import (
	"context"
	"errors"
	"slices"

	"github.com/cairn-workspaces/cairn/internal/listing"
	"github.com/cairn-workspaces/cairn/internal/pack"
	"github.com/cairn-workspaces/cairn/internal/wire"
	"github.com/cairn-workspaces/cairn/internal/wslog"
)

// affected returns the checkpoints that cannot be restored or cloned whole.
func (c *checker) affected(ctx context.Context, state wslog.State) (numbers []uint64, _ error) {
	var held wslog.Held
	unread := 0 // files of the held listing
	spoilt := func(pieces []pack.Piece) bool {
		return slices.ContainsFunc(pieces, func(p pack.Piece) bool { return !p.IsHole() && c.unread[placeOf(p)] })
	}
	last := uint64(0)
	for entry, err := range c.log.Walk(ctx, 1, state.Last) {
		if err == nil && (entry.Save == nil || entry.Save.Checkpoint == nil) {
			continue
		}
		var tree *listing.Node
		if err == nil {
			_, tree, err = c.log.Tree(ctx, entry.Number, held)
		}
		if err != nil && !errors.Is(err, wire.ErrCorrupt) {
			return nil, err
		}
		if entry.Save == nil { // it cannot be read, so the next count says whether it was a checkpoint
			continue
		}
		for last++; last < entry.Checkpoints; last++ {
			numbers = append(numbers, last)
		}
		if err == nil {
			for change := range listing.Diff(held.Tree, tree) {
				if change.Old != nil && spoilt(change.Old.Pieces) {
					unread--
				}
				if change.New != nil && spoilt(change.New.Pieces) {
					unread, c.report.Spoilt = unread+1, append(c.report.Spoilt, change)
				}
			}
			held = wslog.Held{Entry: entry.Number, Tree: tree}
		}
		if err != nil || unread > 0 || spoilt(entry.Save.Outside()) {
			numbers = append(numbers, last)
		}
	}
	for last++; last <= state.Checkpoints; last++ {
		numbers = append(numbers, last)
	}
	return numbers, nil
}
