package s3store

import (
	"context"
	"slices"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/s3"

	"github.com/cairn-workspaces/cairn/internal/store"
)

// maxPage is the most keys that S3 returns for one request.
const maxPage = 1000

// List implements store.Store.
func (s *Store) List(ctx context.Context, dir, after string, limit int) ([]store.Object, error) {
	if err := store.CheckDir(dir); err != nil {
		return nil, s.fail("list", dir, err)
	}
	prefix := s.prefix
	if dir != "" {
		prefix += dir + "/"
	}
	in := &s3.ListObjectsV2Input{Prefix: &prefix}
	if after != "" {
		in.StartAfter = aws.String(prefix + after)
	}
	if limit > 0 {
		in.MaxKeys = aws.Int32(int32(min(limit, maxPage)))
	}
	var objects []store.Object
	err := s.eachPage(ctx, in, func(page *s3.ListObjectsV2Output) bool {
		for _, object := range page.Contents {
			// This also drops the empty name of a console's "folder" object.
			if name := strings.TrimPrefix(aws.ToString(object.Key), prefix); name > after {
				objects = append(objects, store.Object{Name: name, Size: aws.ToInt64(object.Size), Modified: aws.ToTime(object.LastModified)})
			}
		}
		return limit <= 0 || len(objects) < limit
	})
	if err != nil {
		return nil, s.fail("list", dir, err)
	}
	if !slices.IsSortedFunc(objects, func(a, b store.Object) int { return strings.Compare(a.Name, b.Name) }) {
		return nil, s.fail("list", dir, errUnordered)
	}
	if limit > 0 {
		objects = objects[:min(limit, len(objects))]
	}
	return objects, nil
}

// Roots implements store.Store.
func (s *Store) Roots(ctx context.Context) ([]string, error) {
	var roots []string
	err := s.eachPage(ctx, &s3.ListObjectsV2Input{Prefix: &s.prefix}, func(page *s3.ListObjectsV2Output) bool {
		for _, common := range page.CommonPrefixes {
			if root := strings.TrimSuffix(strings.TrimPrefix(aws.ToString(common.Prefix), s.prefix), "/"); root != "" {
				roots = append(roots, root)
			}
		}
		return true
	})
	if err != nil {
		return nil, s.fail("list", "", err)
	}
	slices.Sort(roots) // S3 sorts with the slash, which puts "a-b/" before "a/"
	return slices.Compact(roots), nil
}

// eachPage lists one level, until visit returns false or there is no more.
func (s *Store) eachPage(ctx context.Context, in *s3.ListObjectsV2Input, visit func(*s3.ListObjectsV2Output) bool) error {
	in.Bucket, in.Delimiter = &s.bucket, aws.String("/")
	for {
		page, err := s.client.ListObjectsV2(ctx, in)
		if err != nil {
			return err
		}
		// The SDK reads any 200, even a login page, as an empty listing, and
		// an empty listing means a new workspace.
		if page.IsTruncated == nil && page.Name == nil {
			return errNotS3
		}
		if !visit(page) || !aws.ToBool(page.IsTruncated) {
			return nil
		}
		if next := aws.ToString(page.NextContinuationToken); next == "" || next == aws.ToString(in.ContinuationToken) {
			return errNotS3
		}
		in.ContinuationToken = page.NextContinuationToken
	}
}
