package store

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"net/http"
)

// Header returns the HTTP Range header that asks for r, which is empty for a whole object.
func (r Range) Header() string {
	switch {
	case r.Length > 0:
		return fmt.Sprintf("bytes=%d-%d", r.Offset, r.Offset+r.Length-1)
	case r.Offset > 0:
		// One byte early, as HTTP can't ask for the empty range at the very end.
		return fmt.Sprintf("bytes=%d-", r.Offset-1)
	}
	return ""
}

// Seek skips a reply's body to the start of r, and returns its length, or -1 if that is
// unknown. It goes by what the reply says it holds, since a server or a cache may ignore
// Range and send more.
func (r Range) Seek(reply *http.Response) (int64, error) {
	start, size, err := r.extentOf(reply)
	if err != nil {
		return 0, err
	}
	length := cmp.Or(r.Length, -1)
	if size >= 0 {
		if length, err = r.Within(size); err != nil {
			return 0, err
		}
	}
	if _, err = io.CopyN(io.Discard, reply.Body, r.Offset-start); errors.Is(err, io.EOF) {
		err = ErrShort
	}
	return length, err
}

// extentOf returns the offset at which the body starts, and the whole object's size, or -1.
func (r Range) extentOf(reply *http.Response) (start, size int64, err error) {
	given := reply.Header.Get("Content-Range")
	if reply.StatusCode == http.StatusOK && given == "" {
		return 0, reply.ContentLength, nil
	}
	var last int64
	_, err = fmt.Sscanf(given, "bytes %d-%d/%d", &start, &last, &size)
	wantEnd := size
	if r.Length > 0 {
		wantEnd = min(size, r.Offset+r.Length)
	}
	if err != nil || start < 0 || start > r.Offset || last+1 < wantEnd {
		return 0, 0, fmt.Errorf("the store sent the wrong range (%q); check any cache or proxy in front of it", given)
	}
	return start, size, nil
}

// Watched returns a body that calls progress whenever bytes move. See Progress.
func Watched(body io.ReadCloser, progress func()) io.ReadCloser { return watchedBody{body, progress} }

type watchedBody struct {
	io.ReadCloser
	progress func()
}

func (b watchedBody) Read(p []byte) (int, error) {
	n, err := b.ReadCloser.Read(p)
	if n > 0 {
		b.progress()
	}
	return n, err
}
