package s3store

import (
	"bytes"
	"context"
	"net/http"
	"sync"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/s3/types"

	"github.com/cairn-workspaces/cairn/internal/store"
	"github.com/cairn-workspaces/cairn/internal/store/bucket"
)

// upload is a plain PUT if it has one part, and a multipart upload otherwise. It
// uses no condition and only Content-MD5, so that any provider takes it.
type upload struct {
	*Store
	name string

	mu    sync.Mutex
	id    *string
	etags map[int]*string
}

// Upload implements store.Store.
func (s *Store) Upload(name string) store.Upload {
	return &upload{Store: s, name: name, etags: map[int]*string{}}
}

func (u *upload) start(ctx context.Context) (*string, error) {
	u.mu.Lock()
	defer u.mu.Unlock()
	if err := store.CheckName(u.name); err != nil || u.id != nil {
		return u.id, err
	}
	out, err := u.client.CreateMultipartUpload(ctx, &s3.CreateMultipartUploadInput{Bucket: &u.bucket, Key: u.key(u.name)})
	if err != nil {
		return nil, err
	}
	if u.id = out.UploadId; u.id == nil {
		return nil, errNotS3
	}
	return u.id, nil
}

func (u *upload) Send(ctx context.Context, part store.Part) error {
	return u.fail("create", u.name, u.send(ctx, part))
}

func (u *upload) send(ctx context.Context, part store.Part) error {
	id, err := u.start(ctx)
	if err != nil {
		return err
	}
	out, err := u.client.UploadPart(ctx, &s3.UploadPartInput{
		Bucket: &u.bucket, Key: u.key(u.name), UploadId: id, PartNumber: new(int32(part.Number)),
		Body: bytes.NewReader(part.Data), ContentLength: new(int64(len(part.Data))), ContentMD5: new(bucket.ContentMD5(part.Data)),
	}, unsignedPayload)
	if err == nil {
		u.mu.Lock()
		defer u.mu.Unlock()
		u.etags[part.Number] = out.ETag
	}
	return err
}

func (u *upload) Finish(ctx context.Context, last store.Part) error {
	err := store.CheckName(u.name)
	switch {
	case err != nil:
	case last.Number == 1:
		err = u.put(ctx, u.name, last.Data, true, nil)
	default:
		err = u.complete(ctx, last)
	}
	return u.fail("create", u.name, err)
}

func (u *upload) complete(ctx context.Context, last store.Part) error {
	err := u.send(ctx, last)
	if err == nil {
		parts := make([]types.CompletedPart, last.Number)
		for i := range parts {
			parts[i] = types.CompletedPart{PartNumber: new(int32(i + 1)), ETag: u.etags[i+1]}
		}
		_, err = u.client.CompleteMultipartUpload(ctx, &s3.CompleteMultipartUploadInput{
			Bucket: &u.bucket, Key: u.key(u.name), UploadId: u.id, MultipartUpload: &types.CompletedMultipartUpload{Parts: parts},
		})
	}
	if refusalOf(err).status == http.StatusNotFound { // an attempt whose reply was lost may have ended the upload
		head, missing := u.client.HeadObject(ctx, &s3.HeadObjectInput{Bucket: &u.bucket, Key: u.key(u.name)})
		if missing == nil && aws.ToInt64(head.ContentLength) == last.Offset+int64(len(last.Data)) {
			return nil
		}
	}
	return err
}

func (u *upload) Abort(ctx context.Context) {
	if u.id != nil {
		_, _ = u.client.AbortMultipartUpload(ctx, &s3.AbortMultipartUploadInput{Bucket: &u.bucket, Key: u.key(u.name), UploadId: u.id})
	}
}
