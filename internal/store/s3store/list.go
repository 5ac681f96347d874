package s3store

import (
	"context"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/s3"

	"github.com/cairn-workspaces/cairn/internal/store"
	"github.com/cairn-workspaces/cairn/internal/store/bucket"
)

// maxPage is the most keys that S3 returns for one request.
const maxPage = 1000

// List implements store.Store.
func (s *Store) List(ctx context.Context, dir, after string, limit int) ([]store.Object, error) {
	objects, err := s.address().List(ctx, s.page, dir, after, limit)
	return objects, s.fail("list", dir, err)
}

// Roots implements store.Store.
func (s *Store) Roots(ctx context.Context) ([]string, error) {
	roots, err := s.address().Roots(ctx, s.page)
	return roots, s.fail("list", "", err)
}

func (s *Store) page(ctx context.Context, query bucket.Query) (page bucket.Page, err error) {
	in := &s3.ListObjectsV2Input{Bucket: &s.bucket, Prefix: &query.Prefix, Delimiter: new("/")}
	if query.After != "" {
		in.StartAfter = &query.After
	}
	if query.Limit > 0 {
		in.MaxKeys = new(int32(min(query.Limit, maxPage)))
	}
	if query.Token != "" {
		in.ContinuationToken = &query.Token
	}
	out, err := s.client.ListObjectsV2(ctx, in)
	if err != nil {
		return page, err
	}
	// The SDK reads any 200, even a login page, as an empty listing.
	if out.IsTruncated == nil && out.Name == nil {
		return page, errNotS3
	}
	if aws.ToBool(out.IsTruncated) {
		if page.Next = aws.ToString(out.NextContinuationToken); page.Next == "" {
			return page, errNotS3
		}
	}
	for _, object := range out.Contents {
		page.Objects = append(page.Objects, store.Object{Name: aws.ToString(object.Key), Size: aws.ToInt64(object.Size), Modified: aws.ToTime(object.LastModified)})
	}
	for _, common := range out.CommonPrefixes {
		page.Prefixes = append(page.Prefixes, aws.ToString(common.Prefix))
	}
	return page, nil
}
