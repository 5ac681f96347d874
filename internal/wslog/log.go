package wslog

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"path"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"

	"golang.org/x/sync/errgroup"

	"github.com/cairn-workspaces/cairn/internal/pack"
	"github.com/cairn-workspaces/cairn/internal/store"
	"github.com/cairn-workspaces/cairn/internal/wire"
)

// maxEntry bounds an entry. Content beyond a couple of megabytes goes in packs.
const maxEntry = 32 << 20

var (
	// ErrReplaced means that the store lacks an entry that it once had, or has
	// another in its place.
	ErrReplaced = errors.New("the store no longer holds the history that this directory knows")
	// ErrNew means that a workspace has no entry.
	ErrNew = errors.New("the workspace has no checkpoint yet")
	// ErrDeleted means that the workspace has been erased.
	ErrDeleted = errors.New("the workspace has been deleted")
	// errStub is for an entry that a collection has rewritten.
	errStub = wire.Corruptf("it is a stub, and no collection has its entry")
	// ErrTooLarge means that an entry would be past the format's limits.
	ErrTooLarge = fmt.Errorf("the workspace's names, branches and settings take more than %d MiB", maxDescription>>20)
)

// Log reads and appends to one workspace's log. It remembers the entries that it
// read, so it is meant to last for one operation.
type Log struct {
	*pack.Reader
	Trees   *Trees   // may be nil
	entries sync.Map // number to *Entry
	newest  atomic.Pointer[collected]
}

// New returns the log of the reader's workspace.
func New(reader *pack.Reader) *Log { return &Log{Reader: reader} }

func (l *Log) name(number uint64) string { return pack.Object{Entry: number}.Name(l.Workspace) }

// Listed is an entry as the store lists it.
type Listed struct {
	Number uint64
	Size   int64
}

// List returns the newest entries below a number, newest first. Zero means no
// bound, for both the number and the limit.
func (l *Log) List(ctx context.Context, below uint64, limit int) ([]Listed, error) {
	after := ""
	if below != 0 {
		after = path.Base(l.name(below))
	}
	var entries []Listed
	for {
		objects, err := l.Store.List(ctx, l.Workspace+"/log", after, limit)
		if err != nil {
			return nil, err
		}
		for _, object := range objects {
			// Other names are the droppings of file managers and sync tools.
			after = object.Name
			if n, err := strconv.ParseUint(after, 10, 64); err == nil && n < pack.MaxEntry && path.Base(l.name(pack.MaxEntry-n)) == after {
				entries = append(entries, Listed{Number: pack.MaxEntry - n, Size: object.Size})
			}
		}
		if limit == 0 || len(objects) < limit || len(entries) >= limit {
			return entries, nil
		}
	}
}

// Read fetches and checks an entry, without remembering it.
func (l *Log) Read(ctx context.Context, number uint64) (*Entry, []byte, error) {
	data, err := store.ReadAll(ctx, l.Store, l.name(number), maxEntry)
	var entry *Entry
	if err == nil {
		entry, err = Decode(data, number)
	}
	return entry, data, l.Damaged(pack.Object{Entry: number}, err)
}

// Entry returns an entry that must exist, as the newest collection that the log has seen
// rewrote it, or else as it was stored.
func (l *Log) Entry(ctx context.Context, number uint64) (*Entry, error) {
	if number >= l.Collected() {
		entry, err := l.stored(ctx, number)
		if !errors.Is(err, errStub) {
			return entry, err
		}
		if _, failure := l.Load(ctx, State{}); failure != nil || number >= l.Collected() {
			return nil, cmp.Or(failure, err)
		}
	}
	return l.rewritten(ctx, number)
}

// stored returns an entry as it was stored. Its content is then read from memory.
func (l *Log) stored(ctx context.Context, number uint64) (*Entry, error) {
	if entry, known := l.entries.Load(number); known {
		return entry.(*Entry), nil
	}
	if kept, found := l.Trees.entry(l.Workspace, number); found {
		l.remember(kept.Entry, kept.data)
		return kept.Entry, nil
	}
	entry, data, err := l.Read(ctx, number)
	if err == nil && entry.Stub {
		err = l.Damaged(pack.Object{Entry: number}, errStub)
	}
	if err != nil {
		return nil, err
	}
	l.remember(entry, data)
	l.Trees.keepEntry(l.Workspace, entry, data)
	return entry, nil
}

func (l *Log) remember(entry *Entry, data []byte) {
	l.Hold(pack.Object{Entry: entry.Number}, data)
	l.entries.Store(entry.Number, entry)
}

// Forget drops the entries that were read, to bound a long operation's memory.
func (l *Log) Forget() { l.forgetBefore(pack.MaxEntry + 1) }

func (l *Log) forgetBefore(first uint64) {
	l.entries.Range(func(key, _ any) bool {
		if number := key.(uint64); number < first {
			l.Release(pack.Object{Entry: number})
			l.entries.Delete(number)
		}
		return true
	})
}

// fetch gets entries at once. One that fails is nil, and the error is the first such.
func (l *Log) fetch(ctx context.Context, numbers []uint64) ([]*Entry, error) {
	entries, failures := fetchWith(ctx, l.Entry, numbers)
	return entries, cmp.Or(failures...)
}

// Walk yields the entries from first to last, which it reads ahead, in bounded memory.
// With an error the entry has only its number.
func (l *Log) Walk(ctx context.Context, first, last uint64) iter.Seq2[*Entry, error] {
	return func(yield func(*Entry, error) bool) {
		for numbers := range slices.Chunk(span(first, last), baseEvery) {
			l.forgetBefore(numbers[0] - min(numbers[0], baseEvery)) // the rest may be in a chain
			entries, failures := fetchWith(ctx, l.Entry, numbers)
			for i, entry := range entries {
				if !yield(cmp.Or(entry, &Entry{Number: numbers[i]}), failures[i]) {
					return
				}
			}
		}
	}
}

func span(first, last uint64) (numbers []uint64) {
	for number := first; number <= last; number++ {
		numbers = append(numbers, number)
	}
	return numbers
}

func fetchWith(ctx context.Context, get func(context.Context, uint64) (*Entry, error), numbers []uint64) ([]*Entry, []error) {
	entries, failures := make([]*Entry, len(numbers)), make([]error, len(numbers))
	var group errgroup.Group
	group.SetLimit(baseEvery + 1)
	for i, number := range numbers {
		group.Go(func() error {
			entries[i], failures[i] = get(ctx, number)
			return nil
		})
	}
	_ = group.Wait()
	return entries, failures
}

// Load returns the workspace's present state, with one listing and one round of
// reads. It is the zero State only if the store says that there is no entry.
//
// If an entry is damaged, Load returns the error and the state before that entry.
func (l *Log) Load(ctx context.Context, known State) (state State, err error) {
	const tries = 3
	for range tries { // a stub is a sign that a collection came after the listing
		if state, err = l.load(ctx, known, 0); !errors.Is(err, errStub) {
			break
		}
	}
	l.See(state)
	return state, err
}

func (l *Log) load(ctx context.Context, known State, below uint64) (State, error) {
	listed, err := l.List(ctx, below, baseEvery+1)
	if err != nil || len(listed) == 0 {
		return State{}, err
	}
	newest := listed[0].Number
	var first uint64
	if i := slices.IndexFunc(listed, func(e Listed) bool { return IsBase(e.Size) }); i >= 0 {
		first = listed[i].Number
	}
	state := State{}
	switch {
	case known.Last != 0 && known.Last <= newest && known.Last >= first && newest-known.Last <= baseEvery:
		state, first = known, known.Last+1
	case first == 0 || newest-first > baseEvery:
		// A newer format may mark its bases in another way.
		if _, err = l.stored(ctx, newest); err == nil {
			err = wire.Corruptf("%s: there is no base among the newest entries", path.Dir(l.name(newest)))
		}
		return l.before(ctx, listed[len(listed)-1].Number, below, err)
	}
	entries, failures := fetchWith(ctx, l.stored, span(first, newest))
	if err = cmp.Or(failures...); slices.ContainsFunc(failures, func(err error) bool { return errors.Is(err, ErrDeleted) }) {
		return State{}, ErrDeleted
	}
	for _, entry := range entries {
		switch {
		case entry == nil && state.Last == 0:
			return l.before(ctx, first, below, err)
		case entry == nil:
			return state, err
		case state.Last == 0: // its size says that it is a base, and Decode has checked that
			state = *entry.State
		default:
			next, err := state.After(entry)
			if err != nil {
				return state, l.Damaged(pack.Object{Entry: entry.Number}, err)
			}
			state = next
		}
	}
	return state, nil
}

// before returns the state before a damaged base, if that can be read, and the cause.
func (l *Log) before(ctx context.Context, number, below uint64, cause error) (State, error) {
	if below != 0 || !errors.Is(cause, wire.ErrCorrupt) {
		return State{}, cause
	}
	state, _ := l.load(ctx, State{}, number)
	return state, cause
}

// Confirm checks that the store holds the entry that a state ends with.
func (l *Log) Confirm(ctx context.Context, known State) error {
	if known.Last == 0 {
		return nil
	}
	want := Entry{Number: known.Last, ID: known.LastID}
	if entry, read := l.entries.Load(known.Last); read && entry.(*Entry).ID == want.ID {
		return nil
	}
	header, err := store.Get(ctx, l.Store, l.name(known.Last), store.Range{Length: int64(HeaderSize)})
	if errors.Is(err, store.ErrNotFound) {
		return fmt.Errorf("%w: %s is missing", ErrReplaced, l.name(known.Last))
	}
	if err != nil || bytes.Equal(header, want.header()) {
		return l.Damaged(pack.Object{Entry: known.Last}, err)
	}
	if _, _, err := l.Read(ctx, known.Last); err != nil {
		return err
	}
	return fmt.Errorf("%w: %s is another entry", ErrReplaced, l.name(known.Last))
}
