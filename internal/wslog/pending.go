package wslog

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/cairn-workspaces/cairn/internal/pack"
	"github.com/cairn-workspaces/cairn/internal/store"
	"github.com/cairn-workspaces/cairn/internal/wire"
)

const (
	// mostPending bounds the markers that a cold start reads.
	mostPending = 10_000
	// mostCovered bounds Entry.Covers. Only a recent capture's marker can still be on its way.
	mostCovered = 64

	partialEnding = "-partial"
)

// Pending is the marker of an archive that no entry names: an outbox item that is
// kept in the fallback store.
type Pending struct {
	Version byte   `json:"version"`
	Writer  string `json:"writer"`
	// Captures is its writer's outbox, oldest first. The archive holds the last.
	Captures []wire.ID `json:"captures"`
	// Last and LastID are where the writer had read the log to. Parent and Branch
	// are its lineage, and Claim the newest claim that it had caught up with.
	Last   uint64  `json:"last"`
	LastID wire.ID `json:"last_id"`
	Parent uint64  `json:"parent"`
	Branch string  `json:"branch"`
	Claim  uint64  `json:"claim"`
	Holder uint64  `json:"holder,omitempty"` // see Save

	// Row is the last checkpoint among the captures, if there is one, and RowOf its capture.
	Row      *Checkpoint `json:"row,omitempty"`
	RowOf    wire.ID     `json:"row_of,omitzero"`
	Settings Settings    `json:"settings,omitzero"`
	Platform Platform    `json:"platform"`
	Archive  Archive     `json:"archive"`
	// SameDeps is set if the archive is partial only because its deps are its parent's.
	SameDeps bool `json:"same_deps,omitempty"`
	// Slot is set if the marker and its tarballs lie in Slots.
	Slot wire.ID `json:"slot,omitzero"`
	// Whole is the last marker with deps that a partial one replaces, if there is any.
	Whole *Pending `json:"-"`
}

// Capture returns the capture that the archive holds.
func (p *Pending) Capture() wire.ID { return p.Captures[len(p.Captures)-1] }

// Covers returns the last captures before the one that the archive holds.
func (p *Pending) Covers() []wire.ID {
	last := len(p.Captures) - 1
	return p.Captures[max(last-mostCovered, 0):last]
}

// Replaces reports whether p is a later marker of the same work as other.
func (p *Pending) Replaces(other *Pending) bool {
	return slices.Contains(p.Captures, other.Capture()) && (p.Capture() != other.Capture() || other.Archive.Partial && !p.Archive.Partial)
}

// name returns the marker's base name.
func (p *Pending) name() string {
	switch {
	case p.Slot != (wire.ID{}):
		return p.Slot.String() + slotEnding
	case p.Archive.Partial:
		return p.Capture().String() + partialEnding
	}
	return p.Capture().String()
}

func (l *Log) fallback() store.Store { return l.StoreOf(pack.Object{Layer: pack.RestLayer}) }

func (l *Log) pendingDir() string { return PendingDir(l.Workspace) }

// Mark stores a marker: its JSON in a frame.
func (l *Log) Mark(ctx context.Context, p *Pending) error {
	p.Version = wire.Version
	text, err := json.Marshal(p)
	if err != nil {
		return err
	}
	return store.Put(ctx, l.fallback(), l.pendingDir()+"/"+p.name(), pack.AppendFrame(nil, text))
}

// markers returns the base names of the markers.
func (l *Log) markers(ctx context.Context) (names []string, _ error) {
	objects, err := l.fallback().List(ctx, l.pendingDir(), "", mostPending)
	for _, object := range objects {
		var id wire.ID
		if id.UnmarshalText([]byte(strings.TrimSuffix(strings.TrimSuffix(object.Name, partialEnding), slotEnding))) == nil {
			names = append(names, object.Name)
		}
	}
	return names, err
}

// Unmark removes the markers of captures that are accounted for. One that stays costs
// the next cold start a few reads, and no more.
func (l *Log) Unmark(ctx context.Context, captures []wire.ID) error {
	names, err := l.markers(ctx)
	byCapture := map[string][]string{}
	for _, name := range slices.Backward(names) { // a partial one first
		capture := strings.TrimSuffix(name, partialEnding)
		if marker := new(Pending); strings.HasSuffix(name, slotEnding) && l.readPending(ctx, l.pendingDir()+"/"+name, marker) == nil {
			capture = marker.Capture().String()
		}
		byCapture[capture] = append(byCapture[capture], name)
	}
	for _, capture := range captures { // a later marker is what accounts for an earlier one
		for _, name := range byCapture[capture.String()] {
			if err == nil {
				err = l.fallback().Delete(ctx, l.pendingDir()+"/"+name)
			}
		}
	}
	return err
}

// Pending returns the newest marker of each writer, oldest first. It is empty only
// if the fallback store says that there is none.
func (l *Log) Pending(ctx context.Context) ([]*Pending, error) {
	for before := []string{}; ; {
		markers, err := l.markers(ctx)
		if err != nil || len(markers) == 0 {
			return nil, err
		}
		all := make([]*Pending, 0, len(markers))
		var group errgroup.Group
		group.SetLimit(16)
		for _, name := range markers {
			p := new(Pending)
			all = append(all, p)
			group.Go(func() error { return l.readPending(ctx, l.pendingDir()+"/"+name, p) })
		}
		if err := group.Wait(); errors.Is(err, store.ErrNotFound) && !slices.Equal(markers, before) {
			before = markers
			continue // its writer has replaced it
		} else if err != nil {
			return nil, err
		}
		newest := slices.DeleteFunc(slices.Clone(all), func(p *Pending) bool {
			return slices.ContainsFunc(all, func(other *Pending) bool { return other.Replaces(p) })
		})
		for _, p := range newest {
			for _, other := range all {
				if p.Archive.Partial && !p.SameDeps && !other.Archive.Partial && p.Replaces(other) && (p.Whole == nil || other.Replaces(p.Whole)) {
					p.Whole = other
				}
			}
		}
		slices.SortFunc(newest, func(a, b *Pending) int {
			return slices.Compare(a.Archive.Rest.Object.Pack[:], b.Archive.Rest.Object.Pack[:])
		})
		return newest, nil
	}
}

func (l *Log) readPending(ctx context.Context, name string, p *Pending) error {
	data, err := store.ReadAll(ctx, l.fallback(), name, maxDescription)
	if err != nil {
		return err
	}
	if err = decodePending(data, p); err == nil && p.name() != path.Base(name) {
		err = wire.Corruptf("it is the marker of another capture")
	}
	if err != nil {
		return fmt.Errorf("%s: %w", name, err)
	}
	return nil
}

func decodePending(data []byte, p *Pending) error {
	frame, _, err := pack.NextFrame(data)
	if err != nil {
		return err
	}
	text, err := pack.Inflate(frame, maxDescription, new([]byte))
	if err != nil {
		return err
	}
	malformed := decodeJSON(text, p)
	if p.Version != 0 {
		if err := wire.CheckVersion(p.Version, 0); err != nil {
			return err
		}
	}
	if malformed != nil || p.Version == 0 || len(p.Captures) == 0 || p.Parent > p.Last || p.Last > pack.MaxEntry || p.Branch != "" && !isBranch(p.Branch) ||
		!p.Archive.Valid() || !p.Settings.valid() || p.Settings.forAdmin() != "" {
		return wire.Corruptf("it is no marker of an archive")
	}
	return nil
}

// Landing is how far the log has come through a writer's captures.
type Landing struct {
	// Count is how many of them need no entry any more.
	Count int
	// Entry is the newest save of one of them, or zero.
	Entry uint64
}

// Landed looks for a writer's captures, oldest first, in the entries after a number.
func (l *Log) Landed(ctx context.Context, state State, after uint64, captures []wire.ID) (landing Landing, _ error) {
	// So far behind, a capture could only go on a rescued branch, where a second copy does no harm.
	const others = 256
	counts := make(map[wire.ID]int, len(captures))
	for i, capture := range captures {
		counts[capture] = i + 1
	}
	for entry, err := range l.Walk(ctx, after+1, min(state.Last, after+uint64(len(captures))+others)) {
		if err != nil {
			return Landing{}, err
		}
		count := max(counts[entry.ID], counts[entry.Recovers])
		if entry.Save != nil && count != 0 {
			landing.Entry = entry.Number
		}
		for _, covered := range entry.Covers {
			count = max(count, counts[covered])
		}
		if landing.Count = max(landing.Count, count); landing.Count == len(captures) {
			break
		}
	}
	return landing, nil
}
