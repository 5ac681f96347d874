package store

import (
	"bytes"
	"context"
	"io"
	"strings"

	"github.com/cairn-workspaces/cairn/internal/lru"
)

// mostCached is the longest read that is kept.
const mostCached = 4 << 20

// WithCache keeps the short reads of the objects that wanted picks, for a caller that can do with what they once held.
func WithCache(s Store, bytes int64, wanted func(name string) bool) *Cache {
	return &Cache{Store: s, wanted: wanted, reads: lru.New[read, []byte](bytes)}
}

// Cache is a store that keeps some reads.
type Cache struct {
	Store
	wanted func(string) bool
	reads  *lru.Cache[read, []byte]
}

type read struct {
	name string
	part Range
}

func (c *Cache) keep(key read, data []byte) {
	const overhead = 200
	c.reads.Put(key, data, int64(len(data)+overhead))
}

// Create implements Store.
func (c *Cache) Create(ctx context.Context, name string, data []byte) error {
	err := c.Store.Create(ctx, name, data)
	if err == nil && len(data) <= mostCached/16 && c.wanted(name) { // a small turn is soon read back
		c.keep(read{name: name}, bytes.Clone(data))
	}
	return err
}

// Open implements Store.
func (c *Cache) Open(ctx context.Context, name string, part Range) (io.ReadCloser, error) {
	if part.Length > mostCached || part.Check() != nil || !c.wanted(name) {
		return c.Store.Open(ctx, name, part)
	}
	if whole, found := c.reads.Get(read{name: name}); found {
		if length, err := part.Within(int64(len(whole))); err == nil {
			return io.NopCloser(bytes.NewReader(whole[part.Offset:][:length])), nil
		}
	}
	if data, found := c.reads.Get(read{name, part}); found {
		return io.NopCloser(bytes.NewReader(data)), nil
	}
	body, err := c.Store.Open(ctx, name, part)
	if err != nil {
		return nil, err
	}
	data, err := io.ReadAll(io.LimitReader(body, mostCached+1))
	if err == nil && len(data) > mostCached {
		return struct {
			io.Reader
			io.Closer
		}{io.MultiReader(bytes.NewReader(data), body), body}, nil
	}
	if _ = body.Close(); err != nil {
		return nil, err
	}
	c.keep(read{name, part}, bytes.Clone(data))
	return io.NopCloser(bytes.NewReader(data)), nil
}

// Forget drops what is kept of the objects below a directory.
func (c *Cache) Forget(dir string) {
	c.reads.Drop(func(key read) bool { return strings.HasPrefix(key.name, dir+"/") })
}
