package storetest

import (
	"cmp"
	"context"
	"errors"
	"io"
	"maps"
	"sync"

	"github.com/cairn-workspaces/cairn/internal/store"
)

// ErrInjected is the cause of a Fault that names no other. It is transient.
var ErrInjected = errors.New("injected fault")

// Kind is a method of store.Store.
type Kind string

// The kinds of operation.
const (
	Create Kind = "create"
	Upload Kind = "upload" // of one part
	Copy   Kind = "copy"
	Read   Kind = "read"
	List   Kind = "list"
	Roots  Kind = "roots"
	Delete Kind = "delete"
)

// Op is an operation that is about to run.
type Op struct {
	Kind    Kind
	Name    string      // the object or the listed directory
	Part    store.Range // of a Read
	Ordinal int         // counts operations of all kinds, from 1
}

// When is the moment at which an operation fails.
type When int

// The moments of failure.
const (
	Never  When = iota
	Before      // the operation has no effect
	After       // it takes effect, and the reply is lost
	Midway      // a Read fails after Fault.Bytes; anything else fails as with After
)

// Fault says how one operation fails. The zero Fault lets it run.
type Fault struct {
	When  When
	Bytes int64 // what a Read yields before it fails Midway, if it has that many
	Err   error // ErrInjected if nil
}

// Hook picks each operation's fault. It is called with no lock held, perhaps
// concurrently, so it may block or use the store to stage a race.
type Hook func(Op) Fault

// FailNth returns a Hook that fails only the operation with ordinal n.
func FailNth(n int, fault Fault) Hook {
	return func(op Op) Fault {
		if op.Ordinal == n {
			return fault
		}
		return Fault{}
	}
}

// Counts is what a Faulty has seen.
type Counts struct {
	Ops       int // of all kinds, failed ones too
	ByKind    map[Kind]int
	BytesSent int64 // by the Creates and Uploads that reached the store
	BytesRead int64
	Faults    int
}

// Faulty is a store.Store that counts operations and fails those that its hook picks.
type Faulty struct {
	inner store.Store

	mu     sync.Mutex
	hook   Hook
	counts Counts
}

var _ store.Store = (*Faulty)(nil)

// NewFaulty wraps inner. With a nil hook it only counts.
func NewFaulty(inner store.Store, hook Hook) *Faulty {
	f := &Faulty{inner: inner}
	f.Reset(hook)
	return f
}

// Reset replaces the hook, and starts the counts and ordinals afresh.
func (f *Faulty) Reset(hook Hook) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.hook, f.counts = hook, Counts{ByKind: map[Kind]int{}}
}

// Counts returns a copy of the counts since the last Reset.
func (f *Faulty) Counts() Counts {
	f.mu.Lock()
	defer f.mu.Unlock()
	counts := f.counts
	counts.ByKind = maps.Clone(counts.ByKind)
	return counts
}

// Fired reports whether the hook has picked any fault since the last Reset.
func (f *Faulty) Fired() bool { return f.Counts().Faults > 0 }

func (f *Faulty) count(update func(*Counts)) {
	f.mu.Lock()
	defer f.mu.Unlock()
	update(&f.counts)
}

// begin counts op and returns its fault, with Err ready to be returned.
func (f *Faulty) begin(op Op) Fault {
	f.mu.Lock()
	f.counts.Ops++
	f.counts.ByKind[op.Kind]++
	op.Ordinal = f.counts.Ops
	hook := f.hook
	f.mu.Unlock()

	if hook == nil {
		return Fault{}
	}
	fault := hook(op)
	if fault.When == Never {
		return Fault{}
	}
	f.count(func(c *Counts) { c.Faults++ })
	fault.Err = &store.Error{Op: string(op.Kind), Name: op.Name, Err: cmp.Or(fault.Err, ErrInjected)}
	return fault
}

func (f *Faulty) run(op Op, call func() error) error {
	fault := f.begin(op)
	if fault.When == Before {
		return fault.Err
	}
	return cmp.Or(fault.Err, call())
}

// Create implements store.Store.
func (f *Faulty) Create(ctx context.Context, name string, data []byte) error {
	return f.run(Op{Kind: Create, Name: name}, func() error {
		f.count(func(c *Counts) { c.BytesSent += int64(len(data)) })
		return f.inner.Create(ctx, name, data)
	})
}

// Upload implements store.Store.
func (f *Faulty) Upload(name string) store.Upload { return faultyUpload{f.inner.Upload(name), f, name} }

type faultyUpload struct {
	store.Upload
	owner *Faulty
	name  string
}

func (u faultyUpload) Send(ctx context.Context, part store.Part) error {
	return u.run(ctx, part, u.Upload.Send)
}

func (u faultyUpload) Finish(ctx context.Context, last store.Part) error {
	return u.run(ctx, last, u.Upload.Finish)
}

func (u faultyUpload) run(ctx context.Context, part store.Part, call func(context.Context, store.Part) error) error {
	return u.owner.run(Op{Kind: Upload, Name: u.name}, func() error {
		u.owner.count(func(c *Counts) { c.BytesSent += int64(len(part.Data)) })
		return call(ctx, part)
	})
}

// List implements store.Store.
func (f *Faulty) List(ctx context.Context, dir, after string, limit int) ([]store.Object, error) {
	if fault := f.begin(Op{Kind: List, Name: dir}); fault.Err != nil {
		return nil, fault.Err
	}
	return f.inner.List(ctx, dir, after, limit)
}

// Roots implements store.Store.
func (f *Faulty) Roots(ctx context.Context) ([]string, error) {
	if fault := f.begin(Op{Kind: Roots}); fault.Err != nil {
		return nil, fault.Err
	}
	return f.inner.Roots(ctx)
}

// Delete implements store.Store.
func (f *Faulty) Delete(ctx context.Context, name string) error {
	return f.run(Op{Kind: Delete, Name: name}, func() error { return f.inner.Delete(ctx, name) })
}

// Copy implements store.Store.
func (f *Faulty) Copy(ctx context.Context, from, to string) error {
	return f.run(Op{Kind: Copy, Name: to}, func() error { return f.inner.Copy(ctx, from, to) })
}

// Open implements store.Store.
func (f *Faulty) Open(ctx context.Context, name string, part store.Range) (io.ReadCloser, error) {
	fault := f.begin(Op{Kind: Read, Name: name, Part: part})
	if fault.When == Before || fault.When == After {
		return nil, fault.Err
	}
	body, err := f.inner.Open(ctx, name, part)
	if err != nil {
		return nil, cmp.Or(fault.Err, err)
	}
	return &faultyBody{ReadCloser: body, owner: f, fault: fault}, nil
}

type faultyBody struct {
	io.ReadCloser
	owner *Faulty
	fault Fault // its Bytes count down
}

func (b *faultyBody) Read(p []byte) (int, error) {
	if b.fault.When == Midway {
		if b.fault.Bytes <= 0 {
			return 0, b.fault.Err
		}
		p = p[:min(int64(len(p)), b.fault.Bytes)]
	}
	n, err := b.ReadCloser.Read(p)
	b.fault.Bytes -= int64(n)
	b.owner.count(func(c *Counts) { c.BytesRead += int64(n) })
	if err != nil {
		err = cmp.Or(b.fault.Err, err)
	}
	return n, err
}
