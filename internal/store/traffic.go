package store

import (
	"context"
	"errors"
	"io"
	"sync/atomic"
	"time"
)

// Traffic counts the calls to a store, and the bytes that they carry.
type Traffic struct {
	Reads, Writes, Lists, Deletes atomic.Int64
	// Failures leaves out definite answers, such as that an object is not there.
	Failures       atomic.Int64
	Sent, Received atomic.Int64
	// Creating adds up the nanoseconds that calls of Create took.
	Creating atomic.Int64
}

// WithTraffic counts what passes to s. Under WithRetry it counts every attempt.
func WithTraffic(s Store, traffic *Traffic) Store { return counting{s, traffic} }

type counting struct {
	inner Store
	*Traffic
}

func (t *Traffic) count(calls *atomic.Int64, sent []byte, err error) error {
	if calls.Add(1); err == nil {
		t.Sent.Add(int64(len(sent)))
	} else if !errors.Is(err, ErrNotFound) && !errors.Is(err, ErrExists) {
		t.Failures.Add(1)
	}
	return err
}

func (c counting) Create(ctx context.Context, name string, data []byte) error {
	defer func(began time.Time) { c.Creating.Add(int64(time.Since(began))) }(time.Now())
	return c.count(&c.Writes, data, c.inner.Create(ctx, name, data))
}

func (c counting) Copy(ctx context.Context, from, to string) error {
	return c.count(&c.Writes, nil, c.inner.Copy(ctx, from, to))
}

func (c counting) Open(ctx context.Context, name string, part Range) (io.ReadCloser, error) {
	body, err := c.inner.Open(ctx, name, part)
	if c.count(&c.Reads, nil, err) != nil {
		return nil, err
	}
	return countedBody{body, c.Traffic}, nil
}

func (c counting) List(ctx context.Context, dir, after string, limit int) ([]Object, error) {
	objects, err := c.inner.List(ctx, dir, after, limit)
	return objects, c.count(&c.Lists, nil, err)
}

func (c counting) Roots(ctx context.Context) ([]string, error) {
	roots, err := c.inner.Roots(ctx)
	return roots, c.count(&c.Lists, nil, err)
}

func (c counting) Delete(ctx context.Context, name string) error {
	return c.count(&c.Deletes, nil, c.inner.Delete(ctx, name))
}

func (c counting) Upload(name string) Upload { return countedUpload{c.inner.Upload(name), c.Traffic} }

type countedUpload struct {
	Upload
	*Traffic
}

func (u countedUpload) Send(ctx context.Context, part Part) error {
	return u.count(&u.Writes, part.Data, u.Upload.Send(ctx, part))
}

func (u countedUpload) Finish(ctx context.Context, last Part) error {
	return u.count(&u.Writes, last.Data, u.Upload.Finish(ctx, last))
}

type countedBody struct {
	io.ReadCloser
	traffic *Traffic
}

func (b countedBody) Read(into []byte) (int, error) {
	n, err := b.ReadCloser.Read(into)
	b.traffic.Received.Add(int64(n))
	return n, err
}
