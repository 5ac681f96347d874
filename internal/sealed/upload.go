package sealed

import (
	"bytes"
	"context"
	"sync"

	"github.com/cairn-workspaces/cairn/internal/store"
)

// upload seals parts in order, and cuts what comes of that into parts of one size again,
// as some providers take no others. Each plain byte is sealed once, however often it is sent.
type upload struct {
	store *sealing
	name  string

	mu     sync.Mutex
	inner  store.Upload          // nil until the first call
	stream *stream               // nil if the workspace is plain
	after  func(context.Context) // is to run beside the last request

	early map[int][]byte // parts that came before their turn
	taken int            // how many parts have been sealed
	tail  []byte         // a chunk, or less, that may yet be the last
	chunk int64          // the number of that chunk

	partSize int
	open     store.Part   // sealed bytes that are not yet a whole part
	ready    []store.Part // whole ones that are yet to be stored
}

// begin finds out how the object is to be stored. The caller holds the lock.
func (u *upload) begin(ctx context.Context) error {
	if u.inner != nil {
		return nil
	}
	w, err := u.store.prepare(ctx, u.name)
	if err == nil {
		u.inner, u.stream, u.after = u.store.Store.Upload(w.name), w.stream, w.beside
		u.early, u.open = map[int][]byte{}, store.Part{Number: 1}
	}
	return err
}

func (u *upload) Send(ctx context.Context, part store.Part) error {
	if err := u.take(ctx, part, false); err != nil {
		return err
	}
	if u.stream == nil {
		return u.inner.Send(ctx, part)
	}
	return u.sendReady(ctx)
}

func (u *upload) Finish(ctx context.Context, last store.Part) error {
	if err := u.take(ctx, last, true); err != nil {
		return err
	}
	if u.stream == nil {
		return u.inner.Finish(ctx, last)
	}
	if err := u.sendReady(ctx); err != nil {
		return err
	}
	var beside sync.WaitGroup
	defer beside.Wait()
	beside.Go(func() { u.after(ctx) })
	return u.inner.Finish(ctx, u.open)
}

func (u *upload) Abort(ctx context.Context) {
	if u.inner != nil {
		u.inner.Abort(ctx)
	}
}

// take seals a part and those that waited for it, unless it came before.
func (u *upload) take(ctx context.Context, part store.Part, last bool) error {
	u.mu.Lock()
	defer u.mu.Unlock()
	if err := u.begin(ctx); err != nil || u.stream == nil || part.Number <= u.taken {
		return err
	}
	if part.Number > u.taken+1 {
		if last {
			return &store.Error{Op: "create", Name: u.name, Err: store.ErrInvalid}
		}
		u.early[part.Number] = bytes.Clone(part.Data)
		return nil
	}
	if part.Number == 1 && last {
		u.open.Data, u.taken = u.stream.sealAll(part.Data), 1
		return nil
	}
	if part.Number == 1 {
		u.partSize, u.tail = len(part.Data), make([]byte, 0, chunkSize)
	}
	for data, found := part.Data, true; found; data, found = u.early[u.taken+1] {
		u.feed(data)
		u.taken++
		delete(u.early, u.taken)
	}
	if last {
		u.seal(u.tail, true)
	}
	return nil
}

func (u *upload) feed(data []byte) {
	for len(data) > 0 {
		switch {
		case len(u.tail) == chunkSize:
			u.seal(u.tail, false)
			u.tail = u.tail[:0]
		case len(u.tail) == 0 && len(data) > chunkSize:
			u.seal(data[:chunkSize], false)
			data = data[chunkSize:]
		default:
			n := min(len(data), chunkSize-len(u.tail))
			u.tail, data = append(u.tail, data[:n]...), data[n:]
		}
	}
}

func (u *upload) seal(plain []byte, last bool) {
	room := u.partSize + int(u.stream.layout().sealedSize(chunkSize))
	if u.open.Data == nil {
		u.open.Data = make([]byte, 0, room)
	}
	u.open.Data = u.stream.seal(u.open.Data, plain, u.chunk, last)
	if u.chunk++; len(u.open.Data) > u.partSize {
		full := u.open
		u.open = store.Part{Number: full.Number + 1, Offset: full.Offset + int64(u.partSize), Data: append(make([]byte, 0, room), full.Data[u.partSize:]...)}
		full.Data = full.Data[:u.partSize]
		u.ready = append(u.ready, full)
	}
}

// sendReady stores the parts that are whole. One that fails is left for the next call.
func (u *upload) sendReady(ctx context.Context) error {
	u.mu.Lock()
	parts := u.ready
	u.ready = nil
	u.mu.Unlock()
	for i, part := range parts {
		if err := u.inner.Send(ctx, part); err != nil {
			u.mu.Lock()
			defer u.mu.Unlock()
			u.ready = append(u.ready, parts[i:]...)
			return err
		}
	}
	return nil
}
