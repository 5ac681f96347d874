package wslog

import (
	"cmp"
	"context"
	"slices"
)

// CommonAncestor returns the entry of the newest save that two checkpoints both
// descend from, or zero if there is none.
func (l *Log) CommonAncestor(ctx context.Context, state State, ours, theirs Checkpoint) (uint64, error) {
	const byUs, byThem, window = 1, 2, 128
	// A parent's number is below its child's, so one pass downwards finds it.
	reached := map[uint64]int{ours.Number: byUs}
	reached[theirs.Number] |= byThem
	forked := map[uint64]uint64{} // a checkpoint, to the first save from it on at which either side left its branch
	for last := max(ours.Number, theirs.Number); last > 0 && len(reached) > 0; last -= min(last, window) {
		rows, err := l.History(ctx, state, last-min(last, window)+1, last)
		if err != nil {
			return 0, err
		}
		for _, row := range slices.Backward(rows) {
			by := reached[row.Number]
			if by == byUs|byThem {
				return max(row.Entry, forked[row.Number]), nil
			}
			if by != 0 && row.Forked != 0 {
				forked[row.Parent] = min(row.Forked, cmp.Or(forked[row.Parent], row.Forked))
			}
			for _, parent := range []uint64{row.Parent, row.Merged} {
				if parent != 0 && by != 0 {
					reached[parent] |= by
				}
			}
			delete(reached, row.Number)
		}
	}
	return 0, nil
}
