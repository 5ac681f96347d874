package store

import (
	"context"
	"io"
	"io/fs"
)

// resumingReader reads one range over as many connections as it takes. An object
// that is replaced meanwhile comes out mixed, which its checksum shows.
type resumingReader struct {
	ctx    context.Context
	store  *retrying
	name   string
	rest   Range // what the caller has not had yet
	budget backoff

	body io.ReadCloser // nil between connections
	dog  *watchdog
	err  error // final, once set
}

func (r *resumingReader) connect() error {
	for {
		r.dog = r.store.watch(r.ctx, &r.budget, 0)
		err := r.dog.guard("read", r.name, func() (err error) {
			r.body, err = r.store.inner.Open(r.dog.ctx, r.name, r.rest)
			return err
		})
		if err == nil {
			return nil
		}
		r.disconnect()
		if err := r.budget.wait(r.ctx, err); err != nil {
			return err
		}
	}
}

func (r *resumingReader) disconnect() {
	if r.body != nil {
		_ = r.body.Close() // nothing was written, so nothing can be lost
		r.body = nil
	}
	r.dog.release()
}

func (r *resumingReader) Read(p []byte) (n int, err error) {
	for n == 0 && len(p) > 0 && r.err == nil {
		if r.body == nil {
			r.err = r.connect()
			continue
		}
		err := r.dog.guard("read", r.name, func() (err error) {
			n, err = r.body.Read(p)
			return err
		})
		switch complete := r.advance(int64(n)); {
		case complete || err == io.EOF: //nolint:errorlint // a wrapped EOF is a dropped connection
			r.err = io.EOF
		case err != nil:
			r.disconnect()
			r.err = r.budget.wait(r.ctx, err)
		}
	}
	return n, r.err
}

// advance notes that n bytes arrived, and reports whether they end a bounded
// range, which must not be reopened: its zero Length would mean "to the end".
func (r *resumingReader) advance(n int64) bool {
	if n == 0 {
		return false
	}
	r.budget.reset()
	r.rest.Offset += n
	if r.rest.Length == 0 {
		return false
	}
	r.rest.Length -= n
	return r.rest.Length == 0
}

func (r *resumingReader) Close() error {
	r.disconnect()
	r.err = fs.ErrClosed
	return nil
}
