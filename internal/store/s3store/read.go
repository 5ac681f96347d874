package s3store

import (
	"cmp"
	"context"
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
	if part == (store.Range{}) {
		return nil
	}
	return new(part.Header())
}

func seekTo(out *s3.GetObjectOutput, part store.Range) (int64, error) {
	raw, ok := awsmiddleware.GetRawResponse(out.ResultMetadata).(*smithyhttp.Response)
	if !ok {
		return 0, errNotS3
	}
	reply := *raw.Response
	reply.Body = out.Body
	return part.Seek(&reply)
}
