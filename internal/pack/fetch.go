package pack

import (
	"cmp"
	"context"
	"io"
	"os"
	"slices"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/cairn-workspaces/cairn/internal/store"
	"github.com/cairn-workspaces/cairn/internal/wire"
)

const (
	// streams is how many ranges are fetched at once. One connection to a
	// bucket is far slower than a disk.
	streams = 16
	// maxGap is how many unwanted bytes are cheaper to read than a new request.
	maxGap = 1 << 20
	// minRun is the least that is worth a request of its own, to use more connections.
	minRun = 512 << 10
)

// Reader fetches one workspace's blocks. It is safe for concurrent use.
type Reader struct {
	Store     store.Store
	Archives  store.Store // if they are not in Store
	Workspace string
	Cache     *Cache // may be nil
	// Spooled, if set, returns the file in which a pack would wait to be uploaded.
	Spooled func(wire.ID) string

	held sync.Map // Object to its bytes
}

// StoreOf returns the store that holds an object.
func (r *Reader) StoreOf(object Object) store.Store {
	if object.Layer != 0 && r.Archives != nil {
		return r.Archives
	}
	return r.Store
}

// Hold serves an object's blocks from memory from now on. Data may be only
// the start of the object.
func (r *Reader) Hold(object Object, data []byte) { r.held.Store(object, data) }

// Release undoes Hold.
func (r *Reader) Release(object Object) { r.held.Delete(object) }

// Fetched is one block. Its slices are valid only during the visit.
type Fetched struct {
	Index   int // in the blocks that were asked for
	Worker  int // below Workers(); one worker makes one visit at a time
	Frame   []byte
	Content []byte
}

type arrival struct {
	index  int
	frame  []byte
	pooled bool
}

// Fetch visits each of the distinct blocks once, in any order and on several
// goroutines. Neighbours in one object share a request.
func (r *Reader) Fetch(ctx context.Context, blocks []Block, visit func(Fetched) error) error {
	group, ctx := errgroup.WithContext(ctx)
	arrivals := make(chan arrival, 2*Workers())
	var frames buffers
	for worker := range min(Workers(), len(blocks)) {
		group.Go(func() error {
			var scratch []byte
			for next := range arrivals {
				content, err := blocks[next.index].inflate(next.frame, &scratch)
				if err != nil {
					return r.Damaged(blocks[next.index].Object, err)
				}
				if err := visit(Fetched{Index: next.index, Worker: worker, Frame: next.frame, Content: content}); err != nil {
					return err
				}
				if next.pooled {
					frames.put(next.frame)
				}
			}
			return nil
		})
	}
	group.Go(func() error {
		defer close(arrivals)
		return r.gather(ctx, blocks, &frames, arrivals)
	})
	return group.Wait()
}

// gather sends the checked frame of each block, from nearby where it can.
func (r *Reader) gather(ctx context.Context, blocks []Block, frames *buffers, arrivals chan<- arrival) error {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(streams + 1)
	deliver := func(next arrival) error {
		select {
		case arrivals <- next:
			return nil
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	var near []arrival
	var far []int
	for i := range blocks {
		if frame := r.nearby(&blocks[i]); frame != nil {
			near = append(near, arrival{index: i, frame: frame})
		} else {
			far = append(far, i)
		}
	}
	group.Go(func() error {
		for _, next := range near {
			if err := deliver(next); err != nil {
				return err
			}
		}
		return nil
	})
	for _, run := range coalesce(blocks, far) {
		group.Go(func() error { return r.stream(ctx, blocks, run, frames, deliver) })
	}
	return group.Wait()
}

func (r *Reader) nearby(b *Block) []byte {
	if held, ok := r.held.Load(b.Object); ok {
		data, end := held.([]byte), int(b.Offset)+int(b.Length)
		if end <= len(data) && b.holds(data[b.Offset:end]) {
			return data[b.Offset:end]
		}
	}
	if frame := r.Cache.get(b); b.holds(frame) {
		return frame
	}
	if r.Spooled == nil || b.Entry != 0 {
		return nil
	}
	file, err := os.Open(r.Spooled(b.Pack))
	if err != nil {
		return nil
	}
	defer file.Close()
	frame := make([]byte, b.Length)
	if _, err := file.ReadAt(frame, b.Offset); err != nil || !b.holds(frame) {
		return nil
	}
	return frame
}

// coalesce groups the chosen blocks into runs that one request each can read, and
// that are short enough to share a small fetch among the streams. Objects keep the order in which they were first asked for.
func coalesce(blocks []Block, chosen []int) (runs [][]int) {
	rank := map[Object]int{}
	total := int64(0)
	for _, i := range chosen {
		total += int64(blocks[i].Length)
		if _, seen := rank[blocks[i].Object]; !seen {
			rank[blocks[i].Object] = len(rank)
		}
	}
	slices.SortFunc(chosen, func(i, j int) int {
		return cmp.Or(rank[blocks[i].Object]-rank[blocks[j].Object], cmp.Compare(blocks[i].Offset, blocks[j].Offset))
	})
	var first, previous Block
	longest := max(2*total/streams, minRun)
	for _, i := range chosen {
		gap := blocks[i].Offset - previous.end()
		if len(runs) == 0 || blocks[i].Object != previous.Object || gap < 0 || gap > maxGap || previous.end()-first.Offset >= longest {
			runs, first = append(runs, nil), blocks[i]
		}
		runs[len(runs)-1] = append(runs[len(runs)-1], i)
		previous = blocks[i]
	}
	return runs
}

func (b *Block) end() int64 { return b.Offset + int64(b.Length) }

// stream reads one run, handing on each block as it arrives.
func (r *Reader) stream(ctx context.Context, blocks []Block, run []int, frames *buffers, deliver func(arrival) error) error {
	object, at := blocks[run[0]].Object, blocks[run[0]].Offset
	body, err := r.StoreOf(object).Open(ctx, object.Name(r.Workspace), store.Range{Offset: at, Length: blocks[run[len(run)-1]].end() - at})
	if err != nil {
		return r.Damaged(object, err)
	}
	defer func() { _ = body.Close() }()
	for _, i := range run {
		block := &blocks[i]
		if _, err := io.CopyN(io.Discard, body, block.Offset-at); err != nil {
			return r.Damaged(object, err)
		}
		frame := slices.Grow(frames.get(), int(block.Length))[:block.Length]
		if _, err := io.ReadFull(body, frame); err != nil {
			return r.Damaged(object, err)
		}
		if !block.holds(frame) {
			return r.Damaged(object, wire.Corruptf("the block at offset %d does not match its hash", block.Offset))
		}
		at = block.end()
		if err := deliver(arrival{index: i, frame: frame, pooled: true}); err != nil {
			return err
		}
	}
	return nil
}
