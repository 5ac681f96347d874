package wslog

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/cairn-workspaces/cairn/internal/wire"
)

// Head is the ref for the save that a directory stands on.
const Head = "HEAD"

// ErrNoRef means that a ref names nothing, or more than one thing.
var ErrNoRef = errors.New("no such checkpoint")

// CheckName says why a checkpoint cannot have a name, if it cannot.
func CheckName(name string) error {
	const longest = 200
	switch {
	case len(name) > longest || !utf8.ValidString(name) || strings.TrimSpace(name) != name || strings.HasPrefix(name, "-") ||
		strings.ContainsFunc(name, func(r rune) bool { return !unicode.IsGraphic(r) || strings.ContainsRune(":~^", r) }):
		return fmt.Errorf("name %q must be at most %d bytes of printable text, without ':', '~' or '^', or a leading '-' or space", name, longest)
	case name == Main || name == Head || strings.HasPrefix(name, RescuedPrefix) || strings.HasPrefix(name+"/", publishPrefix) ||
		strings.Trim(name, "0123456789") == "":
		return fmt.Errorf("name %q would be taken for a branch, a published tag or a checkpoint's number; choose another", name)
	}
	return nil
}

// Resolve returns the entry of the save that a ref names. In this order, a ref is
// a branch, a tag, a checkpoint's name or number, or the start of a commit id; ~N or ^
// after it goes back that many checkpoints. Head stands for the given entry.
func (l *Log) Resolve(ctx context.Context, state State, head uint64, ref string) (uint64, error) {
	if i := strings.LastIndexAny(ref, "~^"); i > 0 {
		steps, err := strconv.ParseUint(ref[i+1:], 10, 64)
		if i == len(ref)-1 {
			steps, err = 1, nil
		}
		if err == nil {
			return l.ancestor(ctx, state, head, ref[:i], steps)
		}
	}
	if ref == Head && head != 0 {
		return head, nil
	}
	if entry, found := state.Branches[ref]; found {
		return entry, nil
	}
	number, named := state.Named(ref)
	if !named {
		number, _ = strconv.ParseUint(ref, 10, 64)
	}
	if number >= 1 && number <= state.Checkpoints && (named || ref[0] != '0') {
		row, err := l.Checkpoint(ctx, state, number)
		return row.Entry, err
	}
	return l.byCommit(ctx, state, ref)
}

// Checkpoint returns the row with a number.
func (l *Log) Checkpoint(ctx context.Context, state State, number uint64) (Checkpoint, error) {
	rows, err := l.History(ctx, state, number, number)
	if err != nil {
		return Checkpoint{}, err
	}
	if len(rows) == 0 {
		return Checkpoint{}, fmt.Errorf("%w: %d", ErrNoRef, number)
	}
	return rows[0], nil
}

// Ancestry returns a checkpoint and those it descends from, newest first, and at
// most limit of them unless that is zero.
func (l *Log) Ancestry(ctx context.Context, state State, row Checkpoint, limit uint64) ([]Checkpoint, error) {
	line := []Checkpoint{row}
	var known []Checkpoint
	for row.Parent != 0 && uint64(len(line)) != limit {
		if len(known) == 0 || row.Parent < known[0].Number {
			first := uint64(1)
			if limit != 0 && limit < row.Parent {
				first = row.Parent - limit
			}
			var err error
			if known, err = l.History(ctx, state, first, row.Parent); err != nil {
				return nil, err
			}
		}
		if len(known) == 0 || row.Parent-known[0].Number >= uint64(len(known)) {
			return nil, fmt.Errorf("%w: %d", ErrNoRef, row.Parent)
		}
		row = known[row.Parent-known[0].Number]
		line = append(line, row)
	}
	return line, nil
}

func (l *Log) ancestor(ctx context.Context, state State, head uint64, ref string, steps uint64) (uint64, error) {
	entry, err := l.Resolve(ctx, state, head, ref)
	if err != nil {
		return 0, err
	}
	row, err := l.RowIn(ctx, state, entry)
	if err != nil {
		return 0, err
	}
	line, err := l.Ancestry(ctx, state, row, min(steps, state.Checkpoints)+1)
	if err != nil {
		return 0, err
	}
	if uint64(len(line)) <= steps {
		return 0, fmt.Errorf("%w: %q has %d before it", ErrNoRef, ref, len(line)-1)
	}
	return line[steps].Entry, nil
}

// byCommit finds the checkpoint that made a commit. Later ones that changed no
// source have the same commit. An id from before a purge finds it too.
func (l *Log) byCommit(ctx context.Context, state State, ref string) (uint64, error) {
	const shortest = 4
	var found *Checkpoint
	if prefix := strings.ToLower(ref); len(prefix) >= shortest && strings.Trim(prefix, "0123456789abcdef") == "" {
		rows, err := l.History(ctx, state, 1, state.Checkpoints)
		if err != nil {
			return 0, err
		}
		starts := func(commit wire.GitID) bool { return strings.HasPrefix(commit.String(), prefix) }
		for i, row := range rows {
			switch {
			case !starts(row.Commit) && !slices.ContainsFunc(row.Replaces, starts):
			case found == nil:
				found = &rows[i]
			case found.Commit != row.Commit:
				return 0, fmt.Errorf("%w: %q starts the commits of checkpoints %d and %d", ErrNoRef, ref, found.Number, row.Number)
			}
		}
	}
	if found == nil {
		return 0, fmt.Errorf("%w: %q in workspace %s, which has %d", ErrNoRef, ref, l.Workspace, state.Checkpoints)
	}
	return found.Entry, nil
}
