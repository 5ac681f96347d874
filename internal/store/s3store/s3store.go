// Package s3store keeps a store under a prefix of an S3 bucket, on AWS or on
// any provider that honours If-None-Match on a PUT.
//
// Credentials, region and endpoint come from the AWS SDK's own settings. Each
// call is one attempt: wrap the store in store.WithRetry.
package s3store

import (
	"cmp"
	"context"
	"fmt"
	"sync/atomic"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/config"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/smithy-go/logging"

	"github.com/cairn-workspaces/cairn/internal/store"
	"github.com/cairn-workspaces/cairn/internal/store/bucket"
)

// defaultRegion is the one that providers without regions expect or accept.
const defaultRegion = "us-east-1"

// Store is a store.Store in a bucket.
type Store struct {
	client   *s3.Client
	bucket   string
	prefix   string // empty, or ending in a slash
	region   string
	endpoint string
	useMD5   atomic.Bool // in place of CRC32; see Create
}

var _ store.Store = (*Store)(nil)

// New returns the store at s3://bucket[/prefix]. It sends no request.
func New(ctx context.Context, address string) (*Store, error) {
	at, ok := bucket.Parse("s3", address)
	if !ok {
		return nil, fmt.Errorf("%q is not an S3 address; write s3://bucket or s3://bucket/prefix, and put a custom host in AWS_ENDPOINT_URL", address)
	}
	cfg, err := config.LoadDefaultConfig(ctx, config.WithLogger(logging.Nop{}))
	if err != nil {
		return nil, fmt.Errorf("open %s: %w; check the AWS_* variables and the AWS config file", address, err)
	}
	s := &Store{bucket: at.Bucket, prefix: at.Prefix, region: cmp.Or(cfg.Region, defaultRegion)}
	s.useMD5.Store(cfg.RequestChecksumCalculation == aws.RequestChecksumCalculationWhenRequired)
	s.client = s3.NewFromConfig(cfg, func(o *s3.Options) {
		s.endpoint = aws.ToString(o.BaseEndpoint)
		o.Region = s.region
		o.UsePathStyle = s.endpoint != ""
		o.HTTPClient = newHTTPClient(cfg.HTTPClient)
		o.Credentials = explainedCredentials{cfg.Credentials}
		o.Retryer, o.RetryMaxAttempts = aws.NopRetryer{}, 0
		o.ContinueHeaderThresholdBytes = -1 // 100-continue costs a round trip
		// The SDK's own checksums need aws-chunked bodies, which R2 and OCI
		// reject. Readers check every byte against its hash anyway.
		o.RequestChecksumCalculation = aws.RequestChecksumCalculationWhenRequired
		o.ResponseChecksumValidation = aws.ResponseChecksumValidationWhenRequired
	})
	if s.endpoint != "" && !bucket.IsEndpoint(s.endpoint) {
		return nil, fmt.Errorf("open %s: the endpoint %q is not a URL; set AWS_ENDPOINT_URL to one like https://host:port", address, s.endpoint)
	}
	return s, nil
}

// Endpoint returns the custom endpoint, or "" for AWS itself.
func (s *Store) Endpoint() string { return s.endpoint }

// Delete implements store.Store.
func (s *Store) Delete(ctx context.Context, name string) error {
	if err := store.CheckName(name); err != nil {
		return s.fail("delete", name, err)
	}
	_, err := s.client.DeleteObject(ctx, &s3.DeleteObjectInput{Bucket: &s.bucket, Key: s.key(name)})
	if err == nil || refusalOf(err).code == codeNoSuchKey {
		return nil
	}
	return s.fail("delete", name, err)
}

func (s *Store) key(name string) *string { return aws.String(s.prefix + name) }

func (s *Store) address() bucket.Address {
	return bucket.Address{Scheme: "s3", Bucket: s.bucket, Prefix: s.prefix}
}
