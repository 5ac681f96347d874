package pack

import (
	"slices"
	"sync"
)

// buffers is a free list. Unlike sync.Pool it survives garbage collection,
// which a long capture runs many times.
type buffers struct {
	mu   sync.Mutex
	free [][]byte
}

// get returns an empty buffer, which may have no capacity.
func (b *buffers) get() []byte {
	b.mu.Lock()
	defer b.mu.Unlock()
	if len(b.free) == 0 {
		return nil
	}
	last := b.free[len(b.free)-1]
	b.free = b.free[:len(b.free)-1]
	return last[:0]
}

func (b *buffers) put(buffer []byte) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.free = append(b.free, buffer)
}

// roomFor makes room for n more bytes. A buffer stays small for a small turn,
// and otherwise goes to its full size in one step.
func roomFor(buffer []byte, n, full int) []byte {
	if need := len(buffer) + n; need > cap(buffer) && need > full/8 {
		return slices.Grow(buffer, max(n, full-len(buffer)))
	}
	return buffer
}
