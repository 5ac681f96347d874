package store

import (
	"context"
	"io"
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
}

func (r *retrying) do(ctx context.Context, op, name string, call func(context.Context) error) error {
	budget := backoff{policy: r.policy}
	for {
		dog := newWatchdog(ctx, r.policy.Stall)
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
	return r.do(ctx, "create", name, func(ctx context.Context) error { return r.inner.Create(ctx, name, data) })
}

func (r *retrying) Copy(ctx context.Context, from, to string) error {
	return r.do(ctx, "copy", from, func(ctx context.Context) error { return r.inner.Copy(ctx, from, to) })
}

func (r *retrying) Open(ctx context.Context, name string, part Range) (io.ReadCloser, error) {
	body := &resumingReader{ctx: ctx, store: r.inner, name: name, rest: part, budget: backoff{policy: r.policy}}
	if err := body.connect(); err != nil {
		return nil, err
	}
	return body, nil
}

func (r *retrying) List(ctx context.Context, dir, after string, limit int) (objects []Object, err error) {
	err = r.do(ctx, "list", dir, func(ctx context.Context) error {
		objects, err = r.inner.List(ctx, dir, after, limit)
		return err
	})
	return objects, err
}

func (r *retrying) Roots(ctx context.Context) (roots []string, err error) {
	err = r.do(ctx, "list", "", func(ctx context.Context) error {
		roots, err = r.inner.Roots(ctx)
		return err
	})
	return roots, err
}

func (r *retrying) Delete(ctx context.Context, name string) error {
	return r.do(ctx, "delete", name, func(ctx context.Context) error { return r.inner.Delete(ctx, name) })
}

func (r *retrying) Upload(name string) Upload { return retriedUpload{r.inner.Upload(name), r, name} }

type retriedUpload struct {
	Upload
	retrying *retrying
	name     string
}

func (u retriedUpload) Send(ctx context.Context, part Part) error {
	return u.retrying.do(ctx, "create", u.name, func(ctx context.Context) error { return u.Upload.Send(ctx, part) })
}

func (u retriedUpload) Finish(ctx context.Context, last Part) error {
	return u.retrying.do(ctx, "create", u.name, func(ctx context.Context) error { return u.Upload.Finish(ctx, last) })
}
