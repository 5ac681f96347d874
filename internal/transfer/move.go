package transfer

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"sync/atomic"

	"golang.org/x/sync/errgroup"

	"github.com/cairn-workspaces/cairn/internal/pack"
	"github.com/cairn-workspaces/cairn/internal/progress"
	"github.com/cairn-workspaces/cairn/internal/store"
	"github.com/cairn-workspaces/cairn/internal/wire"
	"github.com/cairn-workspaces/cairn/internal/wslog"
)

// Copied counts what Move sent.
type Copied struct {
	Objects int
	Bytes   int64
}

// Move copies a workspace to another store, byte for byte and checked on the way.
// It goes on until the copy has caught up, and takes up an earlier call's work.
//
// Packs go first and entries in order. So the copy is at each moment a whole, earlier state
// of the workspace, or ends with a stub, which no writer can follow.
func Move(ctx context.Context, from, to *wslog.Log, meter *progress.Meter) (Copied, error) {
	m := mover{from: from, to: to, meter: meter}
	last, err := m.copied(ctx)
	for err == nil {
		var state wslog.State
		if state, err = from.Load(ctx, wslog.State{}); err != nil || state.Last <= last {
			break
		}
		if err = m.catchUp(ctx, last, state); from.Overtaken(ctx, state.Collection.Entry, &err) {
			last, err = m.copied(ctx)
		} else {
			last = state.Last
		}
	}
	return Copied{Objects: int(m.objects.Load()), Bytes: m.bytes.Load()}, err
}

// copied returns the last entry that the copy has.
func (m *mover) copied(ctx context.Context) (uint64, error) {
	newest, err := m.to.List(ctx, 0, 1)
	if err != nil || len(newest) == 0 {
		return 0, err
	}
	entry, _, err := m.to.Read(ctx, newest[0].Number)
	if err != nil {
		return 0, err
	}
	if err = m.from.Confirm(ctx, wslog.State{Last: entry.Number, LastID: entry.ID}); errors.Is(err, wslog.ErrReplaced) {
		err = fmt.Errorf("%w in that store, with saves that this one lacks", ErrExists)
	}
	return entry.Number, err
}

func (m *mover) catchUp(ctx context.Context, last uint64, state wslog.State) error {
	index, err := m.from.Index(ctx)
	if err != nil {
		return err
	}
	m.retired = index.Retires()
	m.meter.Expect(progress.Copying, int(state.Last-last), 0)
	if err := m.packs(ctx); err != nil {
		return err
	}
	if err := m.tarballs(ctx); err != nil {
		return err
	}
	if err := m.entries(ctx, last+1, state.Last); err != nil || last == 0 || last >= state.Collection.Entry {
		return err
	}
	// An earlier call copied entries that have been rewritten since, and may hold what was purged.
	whole, err := m.to.Whole(ctx, 1, last)
	if m.to.See(state); err == nil {
		err = m.to.Stub(ctx, whole)
	}
	return err
}

type mover struct {
	from, to       *wslog.Log
	meter          *progress.Meter
	retired        map[string]bool
	objects, bytes atomic.Int64
}

func (m *mover) sent(size int64) {
	m.objects.Add(1)
	m.bytes.Add(size)
	m.meter.Add(1, size)
}

func (m *mover) packs(ctx context.Context) error {
	here, err := m.from.Packs(ctx)
	if err != nil {
		return err
	}
	there, err := m.to.Packs(ctx)
	if err != nil {
		return err
	}
	var missing []wire.ID
	for id, size := range here {
		if _, copied := there[id]; !copied && !m.retired[(pack.Object{Pack: id}).Below()] {
			missing = append(missing, id)
			m.meter.Expect(progress.Copying, 1, size)
		}
	}
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(6)
	for _, id := range missing {
		group.Go(func() error {
			data, err := m.from.Pack(ctx, id, here[id])
			if err != nil {
				return err
			}
			defer m.sent(int64(len(data)))
			return m.to.Upload(ctx, pack.Pack{ID: id, Data: data})
		})
	}
	return group.Wait()
}

// tarballs copies the archives that lie in the store itself. Those in a fallback store stay there.
func (m *mover) tarballs(ctx context.Context) error {
	dir := m.from.Workspace + "/archives"
	here, err := m.from.Store.List(ctx, dir, "", 0)
	if err != nil || len(here) == 0 {
		return err
	}
	there, err := m.to.Store.List(ctx, dir, "", 0)
	for i := 0; i < len(here) && err == nil; i++ {
		if !slices.ContainsFunc(there, here[i].Alike) && !m.retired["archives/"+here[i].Name] {
			err = m.whole(ctx, dir+"/"+here[i].Name, here[i].Size)
		}
	}
	return err
}

func (m *mover) whole(ctx context.Context, name string, size int64) error {
	m.meter.Expect(progress.Copying, 1, size)
	body, err := m.from.Store.Open(ctx, name, store.Range{Length: size})
	if err != nil {
		return err
	}
	defer body.Close()
	copied := store.NewWriter(ctx, m.to.Store, name, size)
	defer copied.Abort()
	if _, err := io.Copy(copied, body); err != nil {
		return err
	}
	defer m.sent(size)
	return copied.Close()
}

// entries reads ahead in parallel, and writes one by one.
func (m *mover) entries(ctx context.Context, first, last uint64) error {
	const window = 32
	for ; first <= last; first += window {
		contents := make([][]byte, min(window, last-first+1))
		group, reading := errgroup.WithContext(ctx)
		for i := range contents {
			group.Go(func() (err error) {
				contents[i], err = m.from.Copied(reading, first+uint64(i))
				return err
			})
		}
		if err := group.Wait(); err != nil {
			return err
		}
		for i, data := range contents {
			if err := m.entry(ctx, first+uint64(i), data); err != nil {
				return err
			}
		}
	}
	return nil
}

func (m *mover) entry(ctx context.Context, number uint64, data []byte) error {
	m.meter.Expect(progress.Copying, 0, int64(len(data)))
	defer m.sent(int64(len(data)))
	err := m.to.Store.Create(ctx, pack.Object{Entry: number}.Name(m.to.Workspace), data)
	if !errors.Is(err, store.ErrExists) {
		return err
	}
	_, found, err := m.to.Read(ctx, number)
	if err == nil && !slices.Equal(found, data) {
		err = fmt.Errorf("%w in that store, and was saved to during the move", ErrExists)
	}
	return err
}
