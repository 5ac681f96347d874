package s3store

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"

	awsmiddleware "github.com/aws/aws-sdk-go-v2/aws/middleware"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	smithyhttp "github.com/aws/smithy-go/transport/http"

	"github.com/cairn-workspaces/cairn/internal/store"
)

// Open implements store.Store.
func (s *Store) Open(ctx context.Context, name string, part store.Range) (io.ReadCloser, error) {
	fail := func(err error) error { return s.fail("read", name, err) }
	if err := cmp.Or(store.CheckName(name), part.Check()); err != nil {
		return nil, fail(err)
	}
	out, err := s.client.GetObject(ctx, &s3.GetObjectInput{Bucket: &s.bucket, Key: s.key(name), Range: rangeHeader(part)})
	switch refused := refusalOf(err); {
	case refused.code == codeNoSuchKey:
		return nil, fail(store.ErrNotFound)
	case refused.status == http.StatusRequestedRangeNotSatisfiable:
		return nil, fail(fmt.Errorf("%w: it ends before offset %d", store.ErrShort, part.Offset))
	case err != nil:
		return nil, fail(err)
	}
	length, err := seekTo(out, part)
	if err != nil {
		_ = out.Body.Close()
		return nil, fail(err)
	}
	return store.Exactly(out.Body, length, fail), nil
}

func rangeHeader(part store.Range) *string {
	switch {
	case part.Length > 0:
		return new(fmt.Sprintf("bytes=%d-%d", part.Offset, part.Offset+part.Length-1))
	case part.Offset > 0:
		// One byte early, as HTTP can't ask for the empty range at the very end.
		return new(fmt.Sprintf("bytes=%d-", part.Offset-1))
	}
	return nil
}

// seekTo skips to the start of part, and returns its length, or -1 if that is
// unknown. It goes by what the reply says it holds, since a server or a cache
// may ignore Range and send more.
func seekTo(out *s3.GetObjectOutput, part store.Range) (int64, error) {
	start, size, err := extentOf(out, part)
	if err != nil {
		return 0, err
	}
	length := cmp.Or(part.Length, -1)
	if size >= 0 {
		if length, err = part.Within(size); err != nil {
			return 0, err
		}
	}
	if _, err = io.CopyN(io.Discard, out.Body, part.Offset-start); errors.Is(err, io.EOF) {
		err = store.ErrShort
	}
	return length, err
}

// extentOf returns the offset at which the body starts, and the whole object's
// size, or -1.
func extentOf(out *s3.GetObjectOutput, part store.Range) (start, size int64, err error) {
	resp, ok := awsmiddleware.GetRawResponse(out.ResultMetadata).(*smithyhttp.Response)
	if !ok {
		return 0, 0, errNotS3
	}
	given := resp.Header.Get("Content-Range")
	if resp.StatusCode == http.StatusOK && given == "" {
		return 0, resp.ContentLength, nil
	}
	var last int64
	_, err = fmt.Sscanf(given, "bytes %d-%d/%d", &start, &last, &size)
	wantEnd := size
	if part.Length > 0 {
		wantEnd = min(size, part.Offset+part.Length)
	}
	if err != nil || start < 0 || start > part.Offset || last+1 < wantEnd {
		return 0, 0, fmt.Errorf("the store sent the wrong range (%q); check any cache or proxy in front of it", given)
	}
	return start, size, nil
}
