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

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/smithy-go"
	smithyhttp "github.com/aws/smithy-go/transport/http"

	"github.com/cairn-workspaces/cairn/internal/store"
	"github.com/cairn-workspaces/cairn/internal/store/bucket"
)

const (
	codeNoSuchKey = "NoSuchKey"
	codeBadDigest = "BadDigest"
)

var (
	errNotS3 = errors.New("the reply is not one that S3 gives; check AWS_ENDPOINT_URL and any proxy on the way")
	advice   = bucket.Advice{
		Denied:    "check the AWS credentials, and that they allow s3:GetObject, s3:PutObject and s3:ListBucket",
		Otherwise: "check the store's address, AWS_ENDPOINT_URL and AWS_REGION",
	}
)

// fail makes a store.Error of err, if there is one.
func (s *Store) fail(op, name string, err error) error {
	if err == nil {
		return nil
	}
	return s.address().Fail(op, name, s.explain(err))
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
	cause := bucket.RootCause(err)
	if _, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		return store.Permanent(fmt.Errorf("cannot trust %s: %w; for a private authority, set AWS_CA_BUNDLE", host, cause))
	}
	if errors.Is(cause, context.Canceled) || errors.Is(cause, store.ErrStalled) {
		return cause
	}
	_, unsent := errors.AsType[*smithyhttp.RequestSendError](err)
	_, broken := errors.AsType[*net.OpError](err)
	if unsent || broken || errors.Is(err, io.ErrUnexpectedEOF) {
		return bucket.Broken(host, cause)
	}
	if _, ok := errors.AsType[*smithyhttp.ResponseError](err); ok { // a success that does not parse
		return errNotS3
	}
	if failed, ok := errors.AsType[*smithy.OperationError](err); ok {
		return failed.Err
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

func (r refusal) plain() bucket.Refusal {
	return bucket.Refusal{Status: r.status, Code: r.code, Message: r.message}
}

func (s *Store) explainRefusal(r refusal) error {
	if r.region != "" && r.region != s.region && r.status <= http.StatusBadRequest {
		return store.Permanent(fmt.Errorf("the bucket is not in %s; set AWS_REGION=%s", s.region, r.region))
	}
	switch r.code {
	case "NoSuchBucket":
		return fmt.Errorf("%w: there is no bucket %q at %s; check the name, or create it", store.ErrNoStore, s.bucket, cmp.Or(s.endpoint, "AWS"))
	case "SlowDown":
		return r.plain().Throttled()
	case "RequestTimeTooSkewed": // the SDK corrects its clock from this reply
		return fmt.Errorf("%s; set this machine's clock", r.plain())
	// Not 403s: S3 says 400 of a stale token, and versitygw 404 of an unknown key.
	case "ExpiredToken", "InvalidToken", "TokenRefreshRequired", "XAdminUserNotFound":
		return fmt.Errorf("%w (%s); check or renew the AWS credentials", store.ErrDenied, r.plain())
	case codeBadDigest, "IncompleteBody", "RequestTimeout":
		return r.plain().Damaged()
	}
	return r.plain().Explain(advice)
}

// explainedCredentials marks a failure to find credentials, which the SDK
// reports only as text.
type explainedCredentials struct{ provider aws.CredentialsProvider }

func (c explainedCredentials) Retrieve(ctx context.Context) (aws.Credentials, error) {
	found, err := c.provider.Retrieve(ctx)
	if err != nil {
		return found, cmp.Or[error](ctx.Err(), credentialsError{bucket.RootCause(err)})
	}
	return found, nil
}

type credentialsError struct{ cause error }

func (e credentialsError) Error() string {
	return fmt.Sprintf("%v: no usable AWS credentials (%v); set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or AWS_PROFILE", store.ErrDenied, e.cause)
}

func (credentialsError) Unwrap() error { return store.ErrDenied }
