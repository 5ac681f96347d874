package collect

import (
	"context"
	"time"

	"github.com/cairn-workspaces/cairn/internal/wslog"
)

// retention decides which saves stay whole. It is asked of them in order.
type retention struct {
	wslog.Policy
	now    time.Time
	last   uint64          // later entries are kept, as nothing was decided of them
	pinned map[uint64]bool // by entry
	daily  map[uint64]bool // the last checkpoint of each day on main
	newest time.Time
	// due is when the first of those that it keeps for now will go.
	due time.Time
}

func newRetention(ctx context.Context, log *wslog.Log, state wslog.State, markers []*wslog.Pending, now time.Time) (*retention, error) {
	r := &retention{Policy: state.Settings.Keeps(), now: now, last: state.Last, pinned: map[uint64]bool{}, daily: map[uint64]bool{}}
	rows, err := log.History(ctx, state, 1, state.Checkpoints)
	if err != nil {
		return nil, err
	}
	days := map[time.Time]uint64{}
	for _, row := range rows {
		if _, open := state.Branches[row.Branch]; row.Branch == wslog.Main {
			days[row.Time.UTC().Truncate(wslog.Day)] = row.Entry
		} else if open {
			r.pinned[row.Entry] = true
		}
	}
	for _, entry := range days {
		r.daily[entry] = true
	}
	pin := func(number uint64) {
		if number >= 1 && number <= uint64(len(rows)) {
			r.pinned[rows[number-1].Entry] = true
		}
	}
	for _, number := range state.Names {
		pin(number)
	}
	for _, tag := range state.Tags {
		pin(tag.Checkpoint)
	}
	return r, r.pinHeads(ctx, log, state, markers)
}

// pinHeads pins the saves that a writer may go on from, and those that a merge needs.
func (r *retention) pinHeads(ctx context.Context, log *wslog.Log, state wslog.State, markers []*wslog.Pending) error {
	main, err := log.RowIn(ctx, state, state.Branches[wslog.Main])
	if err != nil {
		return err
	}
	var heads []uint64
	for _, head := range state.Branches {
		heads = append(heads, head)
	}
	for _, marker := range markers {
		if marker.Parent != 0 && marker.Parent <= state.Last {
			r.pinned[marker.Parent] = true
		}
	}
	if state.Archive != nil {
		r.pinned[state.Archive.Of] = true
	}
	for _, head := range heads {
		row, err := log.RowIn(ctx, state, head)
		if err != nil {
			return err
		}
		ancestor, err := log.CommonAncestor(ctx, state, main, row)
		if err != nil {
			return err
		}
		r.pinned[head], r.pinned[row.Entry], r.pinned[ancestor] = true, true, true
	}
	return nil
}

// keeps reports whether a save stays whole.
func (r *retention) keeps(entry *wslog.Entry) bool {
	// A writer whose clock is behind does not make its save any older than the one before.
	if entry.Time.After(r.newest) && !entry.Time.After(r.now) {
		r.newest = entry.Time
	}
	if entry.Save.Thinned || r.pinned[entry.Number] {
		return !entry.Save.Thinned
	}
	life := time.Duration(r.KeepAll) * time.Second
	if r.daily[entry.Number] {
		life = max(life, time.Duration(r.KeepDaily)*wslog.Day)
	}
	until := r.newest.Add(life)
	if entry.Time.After(r.newest) {
		until = entry.Time.Add(life)
	}
	kept := entry.Number > r.last || until.After(r.now)
	if kept && (r.due.IsZero() || until.Before(r.due)) {
		r.due = until
	}
	return kept
}
