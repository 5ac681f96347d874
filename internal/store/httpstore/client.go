// Package httpstore is a Cairn server as a store, and the client of its API.
//
// The holder of a token needs no credential for the bucket. Entries and other small
// objects pass through the server, which checks them. Bulk bytes go straight to the
// bucket, by links that the server signs.
package httpstore

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"sync"

	"github.com/cairn-workspaces/cairn/internal/store"
	"github.com/cairn-workspaces/cairn/internal/store/bucket"
)

const maxAnswer = 64 << 20

// Client calls one server. It is safe for concurrent use.
type Client struct {
	address   string
	transport bucket.Client

	mu        sync.Mutex
	token     string
	tokenFile string
}

// NewClient returns a client of the server at an address that has no slash at its end.
func NewClient(address, token string) *Client {
	return &Client{address: address, token: token, transport: bucket.NewClient()}
}

// Refusal is an answer of the server's other than success.
type Refusal struct {
	Status  int    `json:"-"`
	Code    string `json:"code"`
	Message string `json:"message"`
}

func (r *Refusal) Error() string { return r.Message }

// Answers are the codes by which the server passes on a store's definite answers.
var Answers = map[string]error{
	"NO_SUCH_OBJECT": store.ErrNotFound, "OBJECT_EXISTS": store.ErrExists, "OBJECT_SHORT": store.ErrShort, "NO_STORE": store.ErrNoStore,
	"INVALID_OBJECT": store.ErrInvalid,
}

// Unwrap returns what the refusal means to the user of a store. Only a code is a definite
// answer: a bare 404 may be any proxy's.
func (r *Refusal) Unwrap() error {
	switch answer, definite := Answers[r.Code]; {
	case definite:
		return answer
	case r.Code == "ADD_ONLY":
		return store.Permanent(store.ErrAddOnly)
	case r.Code == "KEY_ERROR":
		return store.Permanent(store.ErrKey)
	case r.Status == http.StatusUnauthorized, r.Status == http.StatusForbidden:
		return store.ErrDenied
	case r.Status == http.StatusTooManyRequests:
		return store.ErrThrottled
	case r.Status/100 == 4 && r.Code != "":
		return store.Permanent(errors.New(r.Code))
	}
	return nil
}

// send makes one request, follows no redirect, and reports to the watchdog.
func (c *Client) send(ctx context.Context, method, address string, header map[string]string, body io.Reader, size int64) (*http.Response, error) {
	request, err := http.NewRequestWithContext(ctx, method, address, nil)
	if err != nil {
		return nil, store.Permanent(errors.New("the address is not a URL"))
	}
	if size > 0 {
		request.Body, request.ContentLength = io.NopCloser(body), size
	}
	for name, value := range header {
		request.Header.Set(name, value)
	}
	response, err := c.transport.Do(request)
	if err != nil {
		if ctx.Err() != nil {
			return nil, ctx.Err()
		}
		return nil, fmt.Errorf("cannot reach %s: %w", request.URL.Host, err)
	}
	return response, nil
}

// request calls the server. Any answer but a success or a redirect is a *Refusal.
func (c *Client) request(ctx context.Context, method, path string, query url.Values, kind string, body io.Reader, size int64) (*http.Response, error) {
	header := map[string]string{"Authorization": "Bearer " + c.Token(), "Content-Type": kind}
	if len(query) > 0 {
		path += "?" + query.Encode()
	}
	response, err := c.send(ctx, method, c.address+path, header, body, size)
	if err != nil {
		return nil, err
	}
	ours := response.Header.Get(Signature) != ""
	if ours && (response.StatusCode/100 == 2 || response.StatusCode == http.StatusTemporaryRedirect) {
		return response, nil
	}
	defer response.Body.Close()
	refusal := &Refusal{Status: response.StatusCode}
	if !ours || json.NewDecoder(io.LimitReader(response.Body, 1<<20)).Decode(refusal) != nil || refusal.Message == "" {
		refusal.Code, refusal.Message = "", fmt.Sprintf("the answer is %s, and not a Cairn server's; check the address, and any proxy on the way", response.Status)
	}
	return nil, refusal
}

// Signature is a header that every answer of a Cairn server has. Any web server can say 200.
const Signature = "Cairn-Server"

// Call sends JSON, unless in is nil, and decodes the answer, unless out is nil.
func (c *Client) Call(ctx context.Context, method, path string, query url.Values, in, out any) (err error) {
	var body []byte
	if in != nil {
		if body, err = json.Marshal(in); err != nil {
			return err
		}
	}
	response, err := c.request(ctx, method, path, query, "application/json", bytes.NewReader(body), int64(len(body)))
	if err != nil {
		return err
	}
	defer response.Body.Close()
	answer, err := io.ReadAll(io.LimitReader(response.Body, maxAnswer))
	if err != nil || out == nil || response.StatusCode == http.StatusNoContent {
		return err
	}
	return json.Unmarshal(answer, out)
}
