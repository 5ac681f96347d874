package store

import (
	"errors"
	"io"
)

// Exactly is for implementations of Open. It yields n bytes of body, and turns
// an earlier end into ErrShort. A negative n means all of body. Every failure
// goes through fail, which makes an Error of it.
func Exactly(body io.ReadCloser, n int64, fail func(error) error) io.ReadCloser {
	return &exactReader{ReadCloser: body, left: n, fail: fail}
}

type exactReader struct {
	io.ReadCloser
	left int64
	fail func(error) error
}

func (r *exactReader) Read(p []byte) (int, error) {
	if r.left == 0 {
		return 0, io.EOF
	}
	if r.left > 0 {
		p = p[:min(int64(len(p)), r.left)]
	}
	n, err := r.ReadCloser.Read(p)
	r.left -= int64(n)
	switch {
	case err == nil || r.left == 0:
		return n, nil
	case !errors.Is(err, io.EOF):
		return n, r.fail(err)
	case r.left > 0:
		return n, r.fail(ErrShort)
	}
	return n, io.EOF
}
