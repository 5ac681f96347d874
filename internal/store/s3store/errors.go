package s3store

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"regexp"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/smithy-go"
	smithyhttp "github.com/aws/smithy-go/transport/http"

	"github.com/cairn-workspaces/cairn/internal/store"
)

const (
	codeNoSuchKey = "NoSuchKey"
	codeBadDigest = "BadDigest"
)

var (
	errNotS3     = errors.New("the reply is not one that S3 gives; check AWS_ENDPOINT_URL and any proxy on the way")
	errUnordered = store.Permanent(errors.New("the store does not list keys in order; use a general purpose bucket, not a directory bucket"))
)

// fail makes a store.Error of err, if there is one.
func (s *Store) fail(op, name string, err error) error {
	if err == nil {
		return nil
	}
	return &store.Error{Op: op, Name: "s3://" + s.bucket + "/" + s.prefix + name, Err: s.explain(err)}
}

// explain replaces the SDK's chain of operation, request id and host id with
// the cause and what to do about it.
func (s *Store) explain(err error) error {
	if refused := refusalOf(err); refused.status != 0 {
		return s.explainRefusal(refused)
	}
	if missing, ok := errors.AsType[credentialsError](err); ok {
		return missing
	}
	host := cmp.Or(s.endpoint, "S3 in "+s.region)
	cause := rootCause(err)
	if _, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		return store.Permanent(fmt.Errorf("cannot trust %s: %w; for a private authority, set AWS_CA_BUNDLE", host, cause))
	}
	if errors.Is(cause, context.Canceled) || errors.Is(cause, store.ErrStalled) {
		return cause
	}
	_, unsent := errors.AsType[*smithyhttp.RequestSendError](err)
	_, broken := errors.AsType[*net.OpError](err)
	if unsent || broken || errors.Is(err, io.ErrUnexpectedEOF) {
		// Not wrapped: an io.EOF in the chain would pass for the end of an object.
		return fmt.Errorf("the connection to %s failed: %s; check the network and the endpoint", host, cause.Error())
	}
	if _, ok := errors.AsType[*smithyhttp.ResponseError](err); ok { // a success that does not parse
		return errNotS3
	}
	if failed, ok := errors.AsType[*smithy.OperationError](err); ok {
		return failed.Err
	}
	return err
}

func rootCause(err error) error {
	for errors.Unwrap(err) != nil {
		err = errors.Unwrap(err)
	}
	return err
}

// refusal is an HTTP reply that is not a success. It is zero if there was none.
type refusal struct {
	status        int
	code, message string
	region        string // the bucket's, if the reply names it
}

func refusalOf(err error) refusal {
	reply, ok := errors.AsType[*smithyhttp.ResponseError](err)
	if !ok || reply.Response == nil || reply.Response.Response == nil || reply.HTTPStatusCode() < http.StatusMultipleChoices {
		return refusal{}
	}
	r := refusal{status: reply.HTTPStatusCode(), region: reply.Response.Header.Get("X-Amz-Bucket-Region")}
	if api, ok := errors.AsType[smithy.APIError](err); ok {
		r.code, r.message = api.ErrorCode(), api.ErrorMessage()
	}
	if r.code == "AuthorizationHeaderMalformed" {
		if match := regexp.MustCompile(`expecting ['"]([\w-]+)['"]`).FindStringSubmatch(r.message); match != nil {
			r.region = match[1]
		}
	}
	return r
}

func (r refusal) String() string {
	text := fmt.Sprintf("%d %s", r.status, cmp.Or(r.code, http.StatusText(r.status)))
	if r.message == "" || r.message == http.StatusText(r.status) {
		return text
	}
	return fmt.Sprintf("%s: %.200s", text, strings.TrimSuffix(strings.Join(strings.Fields(r.message), " "), "."))
}

func (s *Store) explainRefusal(r refusal) error {
	if r.region != "" && r.region != s.region && r.status <= http.StatusBadRequest {
		return store.Permanent(fmt.Errorf("the bucket is not in %s; set AWS_REGION=%s", s.region, r.region))
	}
	switch r.code {
	case "NoSuchBucket":
		return fmt.Errorf("%w: there is no bucket %q at %s; check the name, or create it", store.ErrNoStore, s.bucket, cmp.Or(s.endpoint, "AWS"))
	case "SlowDown":
		return fmt.Errorf("%w (%s); try again later", store.ErrThrottled, r)
	case "RequestTimeTooSkewed": // the SDK corrects its clock from this reply
		return fmt.Errorf("%s; set this machine's clock", r)
	// Not 403s: S3 says 400 of a stale token, and versitygw 404 of an unknown key.
	case "ExpiredToken", "InvalidToken", "TokenRefreshRequired", "XAdminUserNotFound":
		return fmt.Errorf("%w (%s); check or renew the AWS credentials", store.ErrDenied, r)
	case codeBadDigest, "IncompleteBody", "RequestTimeout":
		return fmt.Errorf("the upload did not arrive intact (%s); check the network", r)
	}
	switch {
	case r.status == http.StatusUnauthorized, r.status == http.StatusForbidden:
		return fmt.Errorf("%w (%s); check the AWS credentials, and that they allow s3:GetObject, s3:PutObject and s3:ListBucket", store.ErrDenied, r)
	case r.status == http.StatusTooManyRequests:
		return fmt.Errorf("%w (%s); try again later", store.ErrThrottled, r)
	// A 409 says that another write is under way, and that one may yet fail.
	case r.status == http.StatusConflict, r.status == http.StatusRequestTimeout, r.status >= http.StatusInternalServerError:
		return fmt.Errorf("the store answered %s; try again later", r)
	}
	return store.Permanent(fmt.Errorf("the store answered %s; check the store's address, AWS_ENDPOINT_URL and AWS_REGION", r))
}

// explainedCredentials marks a failure to find credentials, which the SDK
// reports only as text.
type explainedCredentials struct{ provider aws.CredentialsProvider }

func (c explainedCredentials) Retrieve(ctx context.Context) (aws.Credentials, error) {
	found, err := c.provider.Retrieve(ctx)
	if err != nil {
		return found, cmp.Or[error](ctx.Err(), credentialsError{rootCause(err)})
	}
	return found, nil
}

type credentialsError struct{ cause error }

func (e credentialsError) Error() string {
	return fmt.Sprintf("%v: no usable AWS credentials (%v); set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or AWS_PROFILE", store.ErrDenied, e.cause)
}

func (credentialsError) Unwrap() error { return store.ErrDenied }
