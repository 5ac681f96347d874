package store

import (
	"context"
	"io"
	"sync/atomic"
	"time"
)

// WithRetry repeats calls to s that fail with a Transient error, cuts off those
// that stall, and resumes a dropped read at its offset.
//
// A Create whose reply was lost comes back as ErrExists: only the caller can
// tell whether the object is its own.
func WithRetry(s Store, p Policy) Store { return &retrying{inner: s, policy: p} }

type retrying struct {
	inner  Store
	policy Policy
	// slowest is the longest that the store has been silent and then answered.
	slowest atomic.Int64
}

// unhurried is the size for a call that the store may work on for long, in silence.
const unhurried = -1

// watch returns the watchdog for an attempt that sends that many bytes, of which the last may
// take a while to leave this machine.
func (r *retrying) watch(ctx context.Context, budget *backoff, size int) *watchdog {
	const perQuick = 4 << 20
	limit := r.policy.Stall
	if r.policy.Quick > 0 && budget.failures == 0 && size != unhurried {
		limit = min(limit, max(r.policy.Quick*time.Duration(1+size/perQuick), 3*time.Duration(r.slowest.Load())))
	}
	return newWatchdog(ctx, limit, &r.slowest)
}

func (r *retrying) do(ctx context.Context, op, name string, size int, call func(context.Context) error) error {
	budget := backoff{policy: r.policy}
	for {
		dog := r.watch(ctx, &budget, size)
		err := dog.guard(op, name, func() error { return call(dog.ctx) })
		dog.release()
		if err == nil {
			return nil
		}
		if err := budget.wait(ctx, err); err != nil {
			return err
		}
	}
}

func (r *retrying) Create(ctx context.Context, name string, data []byte) error {
	return r.do(ctx, "create", name, len(data), func(ctx context.Context) error { return r.inner.Create(ctx, name, data) })
}

func (r *retrying) Copy(ctx context.Context, from, to string) error {
	return r.do(ctx, "copy", from, unhurried, func(ctx context.Context) error { return r.inner.Copy(ctx, from, to) })
}

func (r *retrying) Open(ctx context.Context, name string, part Range) (io.ReadCloser, error) {
	body := &resumingReader{ctx: ctx, store: r, name: name, rest: part, budget: backoff{policy: r.policy}}
	if err := body.connect(); err != nil {
		return nil, err
	}
	return body, nil
}

func (r *retrying) List(ctx context.Context, dir, after string, limit int) (objects []Object, err error) {
	err = r.do(ctx, "list", dir, 0, func(ctx context.Context) error {
		objects, err = r.inner.List(ctx, dir, after, limit)
		return err
	})
	return objects, err
}

func (r *retrying) Roots(ctx context.Context) (roots []string, err error) {
	err = r.do(ctx, "list", "", 0, func(ctx context.Context) error {
		roots, err = r.inner.Roots(ctx)
		return err
	})
	return roots, err
}

func (r *retrying) Delete(ctx context.Context, name string) error {
	return r.do(ctx, "delete", name, 0, func(ctx context.Context) error { return r.inner.Delete(ctx, name) })
}

func (r *retrying) Upload(name string) Upload { return retriedUpload{r.inner.Upload(name), r, name} }

type retriedUpload struct {
	Upload
	retrying *retrying
	name     string
}

func (u retriedUpload) Send(ctx context.Context, part Part) error {
	return u.retrying.do(ctx, "create", u.name, len(part.Data), func(ctx context.Context) error { return u.Upload.Send(ctx, part) })
}

func (u retriedUpload) Finish(ctx context.Context, last Part) error {
	size := len(last.Data)
	if last.Number > 1 { // the store joins the parts
		size = unhurried
	}
	return u.retrying.do(ctx, "create", u.name, size, func(ctx context.Context) error { return u.Upload.Finish(ctx, last) })
}
