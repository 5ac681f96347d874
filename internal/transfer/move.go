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
// Packs go first and entries in order, so the copy is at each moment a whole,
// earlier state of the workspace.
func Move(ctx context.Context, from, to *wslog.Log, meter *progress.Meter) (Copied, error) {
	m := mover{from: from, to: to, meter: meter}
	there, err := to.Load(ctx, wslog.State{})
	if err != nil {
		return Copied{}, err
	}
	if err := from.Confirm(ctx, there); errors.Is(err, wslog.ErrReplaced) {
		return Copied{}, fmt.Errorf("%w in that store, with saves that this one lacks", ErrExists)
	} else if err != nil {
		return Copied{}, err
	}
	for last := there.Last; ; {
		entries, err := from.List(ctx, 0, 0)
		entries = slices.DeleteFunc(entries, func(entry wslog.Listed) bool { return entry.Number <= last })
		if err != nil || len(entries) == 0 {
			return Copied{Objects: int(m.objects.Load()), Bytes: m.bytes.Load()}, err
		}
		slices.Reverse(entries)
		for _, entry := range entries {
			meter.Expect(progress.Copying, 1, entry.Size)
		}
		if err := m.packs(ctx); err != nil {
			return Copied{}, err
		}
		for _, dir := range []string{"archives", "lfs"} {
			if err := m.wholeObjects(ctx, from.Workspace+"/"+dir); err != nil {
				return Copied{}, err
			}
		}
		if err := m.entries(ctx, last+1, entries[len(entries)-1].Number); err != nil {
			return Copied{}, err
		}
		last = entries[len(entries)-1].Number
	}
}

type mover struct {
	from, to       *wslog.Log
	meter          *progress.Meter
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
		if _, copied := there[id]; !copied {
			missing = append(missing, id)
			m.meter.Expect(progress.Copying, 1, size)
		}
	}
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(6)
	for _, id := range missing {
		group.Go(func() error {
			data, err := m.from.Pack(ctx, id)
			if err != nil {
				return err
			}
			defer m.sent(int64(len(data)))
			return m.to.Upload(ctx, pack.Pack{ID: id, Data: data})
		})
	}
	return group.Wait()
}

// wholeObjects copies objects of any size: LFS uploads, and the archives that lie in the
// store itself. Those in a fallback store stay there.
func (m *mover) wholeObjects(ctx context.Context, dir string) error {
	here, err := m.from.Store.List(ctx, dir, "", 0)
	if err != nil || len(here) == 0 {
		return err
	}
	there, err := m.to.Store.List(ctx, dir, "", 0)
	for i := 0; i < len(here) && err == nil; i++ {
		if !slices.ContainsFunc(there, here[i].Alike) {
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
				_, contents[i], err = m.from.Read(reading, first+uint64(i))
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
