package s3store

import (
	"bytes"
	"cmp"
	"context"
	"encoding/base64"
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"net/http"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	v4 "github.com/aws/aws-sdk-go-v2/aws/signer/v4"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/smithy-go/encoding/httpbinding"

	"github.com/cairn-workspaces/cairn/internal/store"
	"github.com/cairn-workspaces/cairn/internal/store/bucket"
)

var (
	createOnly      = new("*")
	unsignedPayload = s3.WithAPIOptions(v4.SwapComputePayloadSHA256ForUnsignedPayloadMiddleware)
)

// Create implements store.Store.
//
// The body is not hashed for the signature. A CRC32 header, which costs next to
// nothing, lets the provider reject a damaged upload. Some providers refuse that
// header; they get the slower Content-MD5, which all of them take, from then on.
// AWS_REQUEST_CHECKSUM_CALCULATION=when_required picks it from the start.
func (s *Store) Create(ctx context.Context, name string, data []byte) error {
	if err := store.CheckName(name); err != nil {
		return s.fail("create", name, err)
	}
	useMD5 := s.useMD5.Load()
	err := s.put(ctx, name, data, useMD5, createOnly)
	if !useMD5 && refusalOf(err).mayConcernCRC32() {
		s.useMD5.Store(true)
		err = s.put(ctx, name, data, true, createOnly)
	}
	switch refusalOf(err).status {
	case http.StatusPreconditionFailed:
		err = store.ErrExists
	case http.StatusNotImplemented:
		err = fmt.Errorf("%w: it refuses If-None-Match (501 NotImplemented); use a store that supports conditional writes", store.ErrUnsafe)
	}
	return s.fail("create", name, err)
}

// Copy implements store.Store.
func (s *Store) Copy(ctx context.Context, from, to string) error {
	if err := cmp.Or(store.CheckName(from), store.CheckName(to)); err != nil {
		return s.fail("copy", from, err)
	}
	out, err := s.client.CopyObject(ctx, &s3.CopyObjectInput{
		Bucket: &s.bucket, Key: s.key(to), CopySource: aws.String(httpbinding.EscapePath(s.bucket+"/"+*s.key(from), false)),
	})
	if err == nil && (out.CopyObjectResult == nil || out.CopyObjectResult.ETag == nil) {
		err = errNotS3
	}
	if refusalOf(err).code == codeNoSuchKey {
		err = store.ErrNotFound
	}
	return s.fail("copy", from, err)
}

func (s *Store) put(ctx context.Context, name string, data []byte, useMD5 bool, ifNoneMatch *string) error {
	in := &s3.PutObjectInput{
		Bucket:        &s.bucket,
		Key:           s.key(name),
		Body:          bytes.NewReader(data),
		ContentLength: aws.Int64(int64(len(data))),
		IfNoneMatch:   ifNoneMatch,
	}
	if useMD5 {
		in.ContentMD5 = new(bucket.ContentMD5(data))
	} else {
		sum := binary.BigEndian.AppendUint32(nil, crc32.ChecksumIEEE(data))
		in.ChecksumCRC32 = aws.String(base64.StdEncoding.EncodeToString(sum))
	}
	out, err := s.client.PutObject(ctx, in, unsignedPayload)
	if err == nil && out.ETag == nil {
		return errNotS3 // any web server can say 200
	}
	return err
}

func (r refusal) mayConcernCRC32() bool {
	if r.status == http.StatusNotImplemented {
		return true // the message need not name the header
	}
	message := strings.ToLower(r.message)
	return r.status == http.StatusBadRequest && r.code != codeBadDigest &&
		(strings.Contains(message, "checksum") || strings.Contains(message, "crc32"))
}
