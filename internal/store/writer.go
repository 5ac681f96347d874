package store

import (
	"context"
	"time"

	"golang.org/x/sync/errgroup"
)

// Upload is one object on its way to a store, in parts. Every call is safe to repeat.
type Upload interface {
	// Send stores a part that is not the last. It may be called concurrently. All
	// such parts have one size, of at least MinPart.
	Send(ctx context.Context, part Part) error
	// Finish stores the last part, and makes the object appear, whole and durable.
	Finish(ctx context.Context, last Part) error
	// Abort frees what was sent, as far as it can.
	Abort(ctx context.Context)
}

// Part is a run of an object's bytes. Numbers count from 1.
type Part struct {
	Number int
	Offset int64
	Data   []byte
}

const (
	// MinPart is the size of a part, unless the object needs larger ones.
	MinPart = 8 << 20
	// mostParts stays below the 10,000 of S3, as a size is only an estimate.
	mostParts     = 8000
	partsInFlight = 3
)

// Writer streams an object to a store in bounded memory. Nothing appears until Close.
type Writer struct {
	ctx     context.Context
	upload  Upload
	sending *errgroup.Group
	failed  context.Context
	size    int
	open    Part
	done    bool
}

// NewWriter starts an object of at most about that size. It must be closed or aborted.
func NewWriter(ctx context.Context, s Store, name string, size int64) *Writer {
	w := &Writer{ctx: ctx, upload: s.Upload(name), size: max(MinPart, int(size/mostParts)), open: Part{Number: 1}}
	w.sending, w.failed = errgroup.WithContext(ctx)
	w.sending.SetLimit(partsInFlight)
	return w
}

func (w *Writer) Write(data []byte) (int, error) {
	for rest := data; len(rest) > 0; {
		if full := w.open; len(full.Data) == w.size { // only now is it known not to be the last
			w.sending.Go(func() error { return w.upload.Send(w.failed, full) })
			w.open = Part{Number: full.Number + 1, Offset: full.Offset + int64(w.size), Data: make([]byte, 0, w.size)}
		}
		n := min(len(rest), w.size-len(w.open.Data))
		w.open.Data, rest = append(w.open.Data, rest[:n]...), rest[n:]
	}
	return len(data), context.Cause(w.failed)
}

// Close returns nil once the object is durable.
func (w *Writer) Close() error {
	err := w.sending.Wait()
	if err == nil {
		err = w.upload.Finish(w.ctx, w.open)
	}
	w.done = err == nil
	return err
}

// Abort gives the object up. It does nothing after Close has succeeded.
func (w *Writer) Abort() {
	if !w.done {
		_ = w.sending.Wait()
		ctx, cancel := context.WithTimeout(context.WithoutCancel(w.ctx), time.Second)
		defer cancel()
		w.upload.Abort(ctx)
	}
}

// Put stores a small object as Store.Upload does.
func Put(ctx context.Context, s Store, name string, data []byte) error {
	w := NewWriter(ctx, s, name, int64(len(data)))
	defer w.Abort()
	if _, err := w.Write(data); err != nil {
		return err
	}
	return w.Close()
}
