package fill

import (
	"bytes"
	"context"
	"sync"

	"github.com/cairn-workspaces/cairn/internal/lru"
	"github.com/cairn-workspaces/cairn/internal/pack"
)

// keptBytes bounds the content that is held in memory for the mounts.
const keptBytes = 48 << 20

// blocks fetches what is read before it is staged, ahead of the rest and each block once.
type blocks struct {
	life   context.Context
	reader *pack.Reader

	mu     sync.Mutex
	kept   *lru.Cache[pack.Block, []byte]
	coming map[pack.Block]*arrival
}

type arrival struct {
	done    chan struct{}
	content []byte
	err     error
}

func newBlocks(life context.Context, reader *pack.Reader) *blocks {
	return &blocks{life: life, reader: reader, kept: lru.New[pack.Block, []byte](keptBytes), coming: map[pack.Block]*arrival{}}
}

func (b *blocks) drop() {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.kept = lru.New[pack.Block, []byte](0)
}

// get returns the content of the first block. If that has to be fetched, the others are too.
func (b *blocks) get(ctx context.Context, wanted []pack.Block) ([]byte, error) {
	b.mu.Lock()
	content, found := b.kept.Get(wanted[0])
	if !found {
		b.start(wanted)
	}
	next := b.coming[wanted[0]]
	if b.mu.Unlock(); found {
		return content, nil
	}
	select {
	case <-next.done:
		return next.content, next.err
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

// prefetch returns when the blocks that nobody had asked for are there, or have failed.
func (b *blocks) prefetch(wanted []pack.Block) {
	b.mu.Lock()
	ended := b.start(wanted)
	b.mu.Unlock()
	<-ended
}

// start fetches those that are neither here nor on their way. The caller holds mu.
func (b *blocks) start(wanted []pack.Block) (ended <-chan struct{}) {
	var missing []pack.Block
	var arrivals []*arrival
	for _, block := range wanted {
		if _, found := b.kept.Get(block); !found && b.coming[block] == nil {
			b.coming[block] = &arrival{done: make(chan struct{})}
			missing, arrivals = append(missing, block), append(arrivals, b.coming[block])
		}
	}
	arrive := func(i int, content []byte, err error) {
		b.mu.Lock()
		defer b.mu.Unlock()
		if next := arrivals[i]; b.coming[missing[i]] == next {
			if next.content, next.err = content, err; err == nil {
				b.kept.Put(missing[i], content, int64(len(content)))
			}
			delete(b.coming, missing[i])
			close(next.done)
		}
	}
	done := make(chan struct{})
	go func() {
		defer close(done)
		err := b.reader.Fetch(b.life, missing, func(block pack.Fetched) error {
			arrive(block.Index, bytes.Clone(block.Content), nil)
			b.reader.Cache.Put(&missing[block.Index], block.Frame) // for the stage
			return nil
		})
		for i := 0; i < len(missing) && err != nil; i++ {
			if len(missing) == 1 {
				arrive(i, nil, err)
			} else {
				arrive(i, nil, errInCompany)
			}
		}
	}()
	return done
}
