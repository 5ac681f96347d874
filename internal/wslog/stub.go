package wslog

import (
	"context"
	"errors"
	"slices"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/cairn-workspaces/cairn/internal/store"
	"github.com/cairn-workspaces/cairn/internal/wire"
)

// An entry's name is never freed, or a paused writer could create it anew and believe itself
// durable. What replaces an entry is the same whoever writes it, so it needs no condition.

// replacing is how many entries are replaced at once.
const replacing = 32

func stub(number uint64, id wire.ID) []byte {
	data, _ := (&Entry{Number: number, ID: id, Stub: true}).encode() // it is within every limit
	return data
}

var stubSize = sync.OnceValue(func() int64 { return int64(len(stub(1, wire.ID{}))) })

func tombstone(number uint64) []byte {
	data, _ := (&Entry{Number: number, Deleted: true}).encode()
	return data
}

// Unstubbed returns those of a retirement's entries that are not stubs yet, newest first.
func (l *Log) Unstubbed(ctx context.Context, retired Retirement) ([]Listed, error) {
	listed, err := l.List(ctx, retired.Last+1, 1)
	if err != nil || len(listed) == 0 || listed[0].Size == stubSize() { // the newest is replaced last
		return nil, err
	}
	return l.Whole(ctx, retired.First, retired.Last)
}

// Whole returns the entries from first to last that are not stubs, newest first.
func (l *Log) Whole(ctx context.Context, first, last uint64) ([]Listed, error) {
	listed, err := l.List(ctx, last+1, int(last-first+1))
	return slices.DeleteFunc(listed, func(entry Listed) bool { return entry.Number < first || entry.Size == stubSize() }), err
}

// Copied returns the bytes for an entry in a copy of the log: a stub, if it has been rewritten.
func (l *Log) Copied(ctx context.Context, number uint64) ([]byte, error) {
	if number < l.Collected() {
		entry, err := l.rewritten(ctx, number)
		if err != nil {
			return nil, err
		}
		return stub(number, entry.ID), nil
	}
	entry, data, err := l.Read(ctx, number)
	if err == nil && entry.Stub {
		err = ErrCollected
	}
	return data, err
}

// Stub replaces entries, which a collection that the log has seen has rewritten, by their stubs.
func (l *Log) Stub(ctx context.Context, entries []Listed) error {
	replace := func(ctx context.Context, number uint64) error {
		data, err := l.Copied(ctx, number)
		if err != nil {
			return err
		}
		return store.Put(ctx, l.Store, l.name(number), data)
	}
	if len(entries) == 0 {
		return nil
	}
	if err := each(ctx, entries[1:], replace); err != nil {
		return err
	}
	return replace(ctx, entries[0].Number)
}

func each(ctx context.Context, entries []Listed, do func(context.Context, uint64) error) error {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(replacing)
	for _, entry := range entries {
		group.Go(func() error { return do(ctx, entry.Number) })
	}
	return group.Wait()
}

// Bury ends the log with a tombstone, which no writer can follow. It needs no entry to be sound.
func (l *Log) Bury(ctx context.Context) error {
	for next := uint64(1); ; next++ {
		newest, err := l.List(ctx, 0, 1)
		if err != nil {
			return err
		}
		if len(newest) > 0 {
			if _, _, err := l.Read(ctx, newest[0].Number); errors.Is(err, ErrDeleted) {
				return nil
			}
			next = max(next, newest[0].Number+1)
		}
		if err := l.Store.Create(ctx, l.name(next), tombstone(next)); !errors.Is(err, store.ErrExists) {
			return err
		}
	}
}

// Blank makes a tombstone of every entry of a log that is buried, and returns what they were.
func (l *Log) Blank(ctx context.Context) (blanked []Listed, _ error) {
	listed, err := l.List(ctx, 0, 0)
	if err != nil {
		return nil, err
	}
	// A stub holds nothing either.
	small := max(stubSize(), int64(len(tombstone(1))))
	for _, entry := range listed {
		if entry.Size > small {
			blanked = append(blanked, entry)
		}
	}
	return blanked, each(ctx, blanked, func(ctx context.Context, number uint64) error {
		return store.Put(ctx, l.Store, l.name(number), tombstone(number))
	})
}
