package bucket

import (
	"bytes"
	"context"
	"crypto/md5"
	"crypto/tls"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"slices"
	"time"

	"github.com/cairn-workspaces/cairn/internal/store"
)

const (
	idleConnections = 64
	// maxAnswer is several times the longest page of a listing.
	maxAnswer = 64 << 20
)

// Client reports progress to the watchdog, and follows no redirect.
type Client struct{ transport *http.Transport }

// NewClient returns a client with Go's own settings for proxies and certificates.
func NewClient() Client {
	return ClientFrom(http.DefaultTransport.(*http.Transport).Clone(), &net.Dialer{Timeout: 30 * time.Second})
}

// ClientFrom takes over a transport and a dialer.
func ClientFrom(t *http.Transport, dialer *net.Dialer) Client {
	t.DialContext = dialWith(dialer)
	t.MaxIdleConns, t.MaxIdleConnsPerHost = 2*idleConnections, idleConnections
	t.DisableCompression = true
	// Providers cap each connection's rate, and HTTP/2 would put every range on one.
	t.Protocols = new(http.Protocols)
	t.Protocols.SetHTTP1(true)
	if t.TLSClientConfig != nil {
		t.TLSClientConfig.NextProtos = []string{"http/1.1"}
	}
	return Client{t}
}

// Do makes one request. Its errors lack the URL, which may be signed.
func (c Client) Do(request *http.Request) (*http.Response, error) {
	progress := store.Progress(request.Context())
	if request.Body != nil && request.Body != http.NoBody {
		request.Body = store.Watched(request.Body, progress)
	}
	reply, err := c.transport.RoundTrip(request)
	if err != nil {
		return nil, err
	}
	progress()
	reply.Body = store.Watched(reply.Body, progress)
	return reply, nil
}

// Send is Do, with errors that say what to do, also those of reading the reply.
func (c Client) Send(request *http.Request) (*http.Response, error) {
	reply, err := c.Do(request)
	if err != nil {
		return nil, explainBreak(request, err)
	}
	reply.Body = explainedBody{reply.Body, request}
	return reply, nil
}

func explainBreak(request *http.Request, err error) error {
	if err := request.Context().Err(); err != nil {
		return err
	}
	if _, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		return store.Permanent(fmt.Errorf("cannot trust %s: %w; for a private authority, set SSL_CERT_FILE", request.URL.Host, err))
	}
	return Broken(request.URL.Host, err)
}

// Broken explains a failed connection. It wraps nothing: an io.EOF in the chain would pass for the end of an object.
func Broken(host string, err error) error {
	return fmt.Errorf("the connection to %s failed: %s; check the network and the endpoint", host, RootCause(err).Error())
}

// RootCause returns the last error of a chain.
func RootCause(err error) error {
	for errors.Unwrap(err) != nil {
		err = errors.Unwrap(err)
	}
	return err
}

type explainedBody struct {
	io.ReadCloser
	request *http.Request
}

func (b explainedBody) Read(p []byte) (int, error) {
	n, err := b.ReadCloser.Read(p)
	if err != nil && err != io.EOF { //nolint:errorlint // a wrapped EOF is a dropped connection
		err = explainBreak(b.request, err)
	}
	return n, err
}

// NewRequest returns a request whose body is the given pieces, which it does not copy. It leaves out empty headers.
func NewRequest(ctx context.Context, method, address string, header map[string]string, body ...[]byte) (*http.Request, error) {
	request, err := http.NewRequestWithContext(ctx, method, address, nil)
	if err != nil {
		return nil, store.Permanent(errors.New("the address is not a URL"))
	}
	for name, value := range header {
		if value != "" {
			request.Header.Set(name, value)
		}
	}
	for _, piece := range body {
		request.ContentLength += int64(len(piece))
	}
	if request.ContentLength > 0 {
		request.Body = io.NopCloser(new(net.Buffers(slices.Clone(body))))
	}
	return request, ctx.Err()
}

// Answer reads and closes a reply that is not an object's content.
func Answer(reply *http.Response) ([]byte, error) {
	defer reply.Body.Close()
	text, err := io.ReadAll(io.LimitReader(reply.Body, maxAnswer))
	return bytes.TrimPrefix(text, []byte("\ufeff")), err
}

// Content turns the reply to a GET of a range into what Open returns.
func Content(reply *http.Response, part store.Range, fail func(error) error) (io.ReadCloser, error) {
	length, err := part.Seek(reply)
	if err != nil {
		_ = reply.Body.Close()
		return nil, fail(err)
	}
	return store.Exactly(reply.Body, length, fail), nil
}

// ContentMD5 returns the header by which a bucket notices a body that was damaged on its way.
func ContentMD5(data []byte) string {
	sum := md5.Sum(data)
	return base64.StdEncoding.EncodeToString(sum[:])
}
