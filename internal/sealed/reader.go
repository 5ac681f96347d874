package sealed

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"sync"

	"github.com/cairn-workspaces/cairn/internal/store"
)

// buffers hold one chunk, before and after it is opened.
type buffers struct {
	sealed [len(magic) + keyIDSize + saltSize + chunkSize + tagSize]byte
	plain  [chunkSize]byte
}

var spareBuffers = sync.Pool{New: func() any { return new(buffers) }}

// reader gives a plain range from the chunks that hold it. It gives no byte that was not authenticated.
type reader struct {
	object object
	body   io.ReadCloser
	// start returns the stream of the first chunk that is read.
	start  func(chunk []byte) (*stream, error)
	stream *stream

	*buffers
	chunk  int64 // the next
	skip   int64 // what it has before the range
	left   int64 // what the range still lacks; negative if it reaches to the end
	atMost bool
	unread []byte
	ended  bool // the last chunk has been opened
	err    error
}

func newReader(o object, body io.ReadCloser, part store.Range, start func([]byte) (*stream, error)) *reader {
	first, _ := o.layout().span(part)
	r := &reader{object: o, body: body, start: start, chunk: first, skip: part.Offset - first*chunkSize, left: part.Length, atMost: part.AtMost}
	if r.buffers = spareBuffers.Get().(*buffers); part.Length == 0 {
		r.left = -1
	}
	return r
}

func (r *reader) Read(into []byte) (int, error) {
	for len(r.unread) == 0 && r.err == nil && len(into) > 0 {
		if len(into) < chunkSize || r.skip > 0 {
			r.unread, r.err = r.next(r.plain[:])
			continue
		}
		var direct []byte // straight into the caller's buffer
		if direct, r.err = r.next(into); len(direct) > 0 {
			return len(direct), nil
		}
	}
	if len(r.unread) == 0 {
		return 0, r.err
	}
	n := copy(into, r.unread)
	r.unread = r.unread[n:]
	return n, nil
}

// next opens a chunk into out, and returns what the range has of it.
func (r *reader) next(out []byte) ([]byte, error) {
	switch {
	case r.left == 0, r.ended && (r.left < 0 || r.atMost):
		return nil, io.EOF
	case r.ended:
		return nil, r.errShort()
	}
	sealed, err := r.fill(r.sealed[:r.object.layout().sealedChunk()])
	if err == nil && len(sealed) == 0 {
		err = r.errShort()
	}
	if err == nil && r.stream == nil {
		r.stream, err = r.start(sealed)
	}
	if err != nil {
		return nil, err
	}
	plain, last, ok := r.stream.open(out, sealed, r.chunk)
	if last && len(plain) == chunkSize { // nothing may follow it
		if sealed, err = r.fill(sealed[:1]); err != nil {
			return nil, err
		}
		ok = len(sealed) == 0
	}
	if !ok {
		return nil, r.object.damaged("its chunk %d fails authentication", r.chunk)
	}
	if size := int64(len(plain)); r.skip > size || r.skip == size && r.left > 0 {
		return nil, r.errShort()
	}
	plain, r.skip, r.chunk, r.ended = plain[r.skip:], 0, r.chunk+1, last
	if r.left > 0 {
		plain = plain[:min(int64(len(plain)), r.left)]
		r.left -= int64(len(plain))
	}
	return plain, nil
}

func (r *reader) fill(into []byte) ([]byte, error) { return readUpTo(r.body, into) }

// readUpTo fills a buffer, unless the body ends first. Unlike io.ReadFull, it tells that from a dropped connection.
func readUpTo(body io.Reader, into []byte) (_ []byte, err error) {
	filled := 0
	for n := 0; filled < len(into) && err == nil; filled += n {
		n, err = body.Read(into[filled:])
	}
	if err == io.EOF || errors.Is(err, store.ErrShort) { // a wrapped EOF is a dropped connection
		err = nil
	}
	return into[:filled], err
}

func (r *reader) errShort() error {
	return &store.Error{Op: "read", Name: r.object.workspace + "/" + r.object.rest, Err: store.ErrShort}
}

func (r *reader) Close() error {
	if r.buffers != nil {
		spareBuffers.Put(r.buffers)
	}
	r.buffers, r.unread, r.err = nil, nil, fs.ErrClosed
	return r.body.Close()
}

// damaged names the object, unless it is one that the readers of blocks name themselves.
func (o object) damaged(format string, args ...any) error {
	err := corruptf(format, args...)
	if dir := o.dir(); dir == logDir || dir == archivesDir || dir == "packs" {
		return err
	}
	return fmt.Errorf("%s/%s: %w", o.workspace, o.rest, err)
}
