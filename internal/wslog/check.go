package wslog

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/cairn-workspaces/cairn/internal/pack"
	"github.com/cairn-workspaces/cairn/internal/store"
	"github.com/cairn-workspaces/cairn/internal/wire"
)

// EntryNamed returns the workspace and the number of an object, if it is an entry.
func EntryNamed(name string) (workspace string, number uint64, isEntry bool) {
	workspace, _, _ = strings.Cut(name, "/")
	n, err := strconv.ParseUint(path.Base(name), 10, 64)
	if err != nil || n >= pack.MaxEntry {
		return workspace, 0, false
	}
	return workspace, pack.MaxEntry - n, name == pack.Object{Entry: pack.MaxEntry - n}.Name(workspace)
}

// Follow returns the state after an entry, having checked that the entry goes on from
// state and, if it is a base, sums it up rightly. With damage in a base it returns that base's state.
func (l *Log) Follow(ctx context.Context, state State, entry *Entry) (State, error) {
	delta := *entry
	delta.State = nil
	after, err := state.After(&delta)
	switch base := entry.State; {
	case entry.Collects() && err == nil: // it has its own rows, and counts anew
		after.Collection, after.Stored, after.Archive, after.Pages, after.Recent = base.Collection, base.Stored, base.Archive, base.Pages, base.Recent
		return *base, l.sumsUp(ctx, *base, after)
	case base != nil && err == nil:
		return *base, l.sumsUp(ctx, *base, after)
	case base != nil:
		return *base, err
	case err == nil && !after.NearBase():
		err = wire.Corruptf("entry %d is too far from a base to be loaded", entry.Number)
	}
	return after, err
}

// sumsUp checks a base against the state that the entries up to it give. What it
// moved to a new page is read back.
func (l *Log) sumsUp(ctx context.Context, base, state State) (err error) {
	if base.Recent, err = l.History(ctx, base, state.Checkpoints+1-uint64(len(state.Recent)), base.Checkpoints); err != nil {
		return err
	}
	base.Pages = base.Pages[:min(len(base.Pages), len(state.Pages))]
	if !bytes.Equal(summary(base), summary(state)) {
		return wire.Corruptf("base %d does not sum up the entries before it", base.Last)
	}
	return nil
}

func summary(s State) []byte {
	s.Base, s.Weight = 0, 0
	text, _ := json.Marshal(s)
	return text
}

// Admit checks the bytes that a writer offers as the entry after state, and returns the
// state after it. Unless the writer is trusted, the entry must leave every ref's work in reach.
func (l *Log) Admit(ctx context.Context, state State, data []byte, trusted bool) (State, error) {
	entry, err := Decode(data, state.Last+1)
	if errors.Is(err, ErrDeleted) {
		err = fmt.Errorf("%w, and this would delete the workspace", store.ErrAddOnly)
	}
	if err != nil {
		return state, err
	}
	l.Hold(pack.Object{Entry: entry.Number}, data) // a new page may lie in it
	defer l.Release(pack.Object{Entry: entry.Number})
	after, err := l.Follow(ctx, state, entry)
	if err == nil && !trusted {
		err = l.onlyAdds(ctx, state, entry)
	}
	return after, err
}

// shadows reports whether a name would hide a checkpoint's number or a branch.
func shadows(name string) bool {
	return name == Head || isBranch(name) || strings.Trim(name, "0123456789") == ""
}

func (l *Log) onlyAdds(ctx context.Context, state State, entry *Entry) error {
	forbid := func(what string) error { return fmt.Errorf("%w, and this would %s", store.ErrAddOnly, what) }
	if mode := entry.Settings.Mode; mode != "" && mode != state.Settings.Mode && state.Last != 0 {
		return forbid("set the mode")
	}
	if what := entry.Settings.forAdmin(); what != "" {
		return forbid(what)
	}
	if entry.Collects() {
		return forbid("collect")
	}
	if naming := entry.Name; naming != nil {
		if number, taken := state.Named(naming.Name); taken && number != naming.Checkpoint || shadows(naming.Name) {
			return forbid("move a name")
		}
	}
	if tag := entry.Tag; tag != nil {
		_, published := IsPublishTag(tag.Name)
		if _, blocked := state.Blocking(tag.Name); blocked || !published && CheckTagName(tag.Name) != nil {
			return forbid("make a tag that hides another ref")
		}
	}
	if displaced := entry.Displaced; displaced != nil && (state.Branches[displaced.Branch] != 0 || displaced.Entry != state.Branches[Main]) {
		return forbid("replace a branch")
	}
	if entry.State != nil && slices.ContainsFunc(entry.State.Pages, func(p Page) bool { return p.Piece.Block.Layer != 0 }) {
		return forbid("keep history in an archive, which may be a slot")
	}
	var row Checkpoint
	save := entry.Save
	if save != nil && save.Checkpoint != nil {
		row = *save.Checkpoint
	}
	// A branch may end, or move, only onto a save that descends from its head.
	ends := []string{entry.Drop}
	if save != nil && (entry.Displaced == nil || entry.Displaced.Entry != state.Branches[save.Branch]) {
		ends = append(ends, save.Branch)
	}
	for _, branch := range ends {
		head := state.Branches[branch]
		if head == 0 {
			continue
		}
		last, err := l.Row(ctx, head)
		if err != nil {
			return err
		}
		continued := save != nil && save.Branch == branch && save.Follows == last.Entry
		if !continued && row.Parent != last.Number && row.Merged != last.Number || branch == entry.Drop && save.Branch != Main {
			return forbid("drop " + branch)
		}
	}
	return nil
}
