package pack

import (
	"math"
	"os"
	"path/filepath"
	"sync/atomic"
)

// Cache keeps the blocks of source text on local disk, so that a turn can count
// changed lines without a request. It is only ever a shortcut: readers check
// what it returns, so failures are ignored. The nil Cache holds nothing.
type Cache struct {
	Dir      string
	readOnly bool
	added    atomic.Int64
}

// ReadOnly returns the cache for a reader whose blocks are of no use to later turns.
func (c *Cache) ReadOnly() *Cache { return &Cache{Dir: c.Dir, readOnly: true} }

// cacheName leaves out where the block lies, which is not known until later.
func cacheName(b *Block) string { return b.Hash.String() }

// Put keeps a block's frame.
func (c *Cache) Put(b *Block, frame []byte) {
	if c != nil && !c.readOnly {
		_ = os.WriteFile(filepath.Join(c.Dir, cacheName(b)), frame, 0o600)
		c.added.Add(int64(len(frame)))
	}
}

// Grown reports whether it has taken that many bytes since it last said so, or has been trimmed.
func (c *Cache) Grown(bytes int64) bool {
	grown := c.added.Load() > bytes
	if grown {
		c.added.Store(0)
	}
	return grown
}

func (c *Cache) get(b *Block) []byte {
	if c == nil {
		return nil
	}
	frame, _ := os.ReadFile(filepath.Join(c.Dir, cacheName(b)))
	return frame
}

// Keep removes every block but the given ones.
func (c *Cache) Keep(blocks map[*Block]bool) {
	wanted := make(map[string]bool, len(blocks))
	for block := range blocks {
		wanted[cacheName(block)] = true
	}
	c.added.Store(math.MaxInt64 / 2) // turns add too little to count, but not between two of these
	files, _ := os.ReadDir(c.Dir)
	for _, file := range files {
		if !wanted[file.Name()] {
			_ = os.Remove(filepath.Join(c.Dir, file.Name()))
		}
	}
}
