package store

import (
	"bytes"
	"context"
	"io"

	"github.com/cairn-workspaces/cairn/internal/lru"
)

// mostCached is the longest read that is kept.
const mostCached = 4 << 20

// WithCache keeps the short reads of the objects that wanted picks, which must never change.
func WithCache(s Store, bytes int64, wanted func(name string) bool) Store {
	return &caching{Store: s, wanted: wanted, reads: lru.New[read, []byte](bytes)}
}

type caching struct {
	Store
	wanted func(string) bool
	reads  *lru.Cache[read, []byte]
}

type read struct {
	name string
	part Range
}

func (c *caching) keep(key read, data []byte) {
	const overhead = 200
	c.reads.Put(key, data, int64(len(data)+overhead))
}

func (c *caching) Create(ctx context.Context, name string, data []byte) error {
	err := c.Store.Create(ctx, name, data)
	if err == nil && len(data) <= mostCached/16 && c.wanted(name) { // a small turn is soon read back
		c.keep(read{name: name}, bytes.Clone(data))
	}
	return err
}

func (c *caching) Open(ctx context.Context, name string, part Range) (io.ReadCloser, error) {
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
