package s3store

import (
	"context"
	"time"

	v4 "github.com/aws/aws-sdk-go-v2/aws/signer/v4"
	"github.com/aws/aws-sdk-go-v2/service/s3"

	"github.com/cairn-workspaces/cairn/internal/store"
)

// Link implements store.Linker. The condition of a create is signed, so it cannot be left off.
func (s *Store) Link(ctx context.Context, name string, use store.Use, life time.Duration) (link store.Link, err error) {
	if err := store.CheckName(name); err != nil {
		return link, s.fail("link", name, err)
	}
	signer := s3.NewPresignClient(s.client, s3.WithPresignExpires(life))
	var signed *v4.PresignedHTTPRequest
	if use == store.ToRead {
		signed, err = signer.PresignGetObject(ctx, &s3.GetObjectInput{Bucket: &s.bucket, Key: s.key(name)})
	} else {
		in := &s3.PutObjectInput{Bucket: &s.bucket, Key: s.key(name)}
		if use == store.ToCreate {
			in.IfNoneMatch = createOnly
		}
		signed, err = signer.PresignPutObject(ctx, in)
	}
	if err != nil {
		return link, s.fail("link", name, err)
	}
	link = store.Link{URL: signed.URL, Header: map[string]string{}, Expires: time.Now().Add(life), CreateOnly: use == store.ToCreate}
	for header := range signed.SignedHeader {
		if header != "Host" {
			link.Header[header] = signed.SignedHeader.Get(header)
		}
	}
	// Temporary credentials take their links with them.
	if credentials, err := s.client.Options().Credentials.Retrieve(ctx); err == nil && credentials.CanExpire && credentials.Expires.Before(link.Expires) {
		link.Expires = credentials.Expires
	}
	return link, nil
}
