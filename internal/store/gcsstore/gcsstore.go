// Package gcsstore keeps a store under a prefix of a Google Cloud Storage bucket.
//
// It speaks the JSON API itself, since Google's client brings gRPC and its start-up time
// into every command. Each call is one attempt: wrap the store in store.WithRetry.
package gcsstore

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"strings"

	"github.com/cairn-workspaces/cairn/internal/store"
	"github.com/cairn-workspaces/cairn/internal/store/bucket"
)

const (
	// Scheme starts the address of such a store.
	Scheme = "gs"

	googleEndpoint   = "https://storage.googleapis.com"
	emulatorVariable = "STORAGE_EMULATOR_HOST"
	endpointVariable = "CLOUDSDK_API_ENDPOINT_OVERRIDES_STORAGE" // gcloud's own
	api              = "/storage/v1"
)

// Store is a store.Store in a bucket.
type Store struct {
	address  bucket.Address
	endpoint string
	client   bucket.Client
	account  *account // nil with an emulator, which takes no credentials
	signing  bucket.Signing
}

var _ store.Store = (*Store)(nil)

// New returns the store at gs://bucket[/prefix]. It sends no request, and looks for no credentials yet.
func New(address string) (*Store, error) {
	at, ok := bucket.Parse(Scheme, address)
	if !ok {
		return nil, fmt.Errorf("%q is not a Cloud Storage address; write gs://bucket or gs://bucket/prefix", address)
	}
	s := &Store{address: at, client: bucket.NewClient()}
	variable, endpoint := emulatorVariable, os.Getenv(emulatorVariable)
	if endpoint == "" {
		variable, endpoint, s.account = endpointVariable, cmp.Or(os.Getenv(endpointVariable), googleEndpoint), newAccount()
	} else if !strings.Contains(endpoint, "://") {
		endpoint = "http://" + endpoint
	}
	if s.endpoint = strings.TrimSuffix(strings.TrimRight(endpoint, "/"), api); !bucket.IsEndpoint(s.endpoint) {
		return nil, fmt.Errorf("open %s: %s is not a URL; set it to one like https://host:port", address, variable)
	}
	return s, nil
}

// Endpoint returns the address of the service.
func (s *Store) Endpoint() string { return s.endpoint }

// objects returns the API's path of the bucket's objects.
func (s *Store) objects() string { return "/b/" + bucket.Escape(s.address.Bucket) + "/o" }

func (s *Store) object(name string) string {
	return s.objects() + "/" + bucket.Escape(s.address.Key(name))
}

// Open implements store.Store.
func (s *Store) Open(ctx context.Context, name string, part store.Range) (io.ReadCloser, error) {
	fail := func(err error) error { return s.address.Fail("read", name, err) }
	if err := cmp.Or(store.CheckName(name), part.Check()); err != nil {
		return nil, fail(err)
	}
	reply, err := s.send(ctx, call{
		method: http.MethodGet, path: "/download" + api + s.object(name), query: url.Values{"alt": {"media"}},
		header: map[string]string{"Range": part.Header()},
	})
	if err != nil {
		return nil, fail(s.confirmMissing(ctx, name, err))
	}
	if reply.Header.Get("X-Goog-Generation") == "" {
		_ = reply.Body.Close()
		return nil, fail(errNotGCS)
	}
	return bucket.Content(reply, part, fail)
}

// Delete implements store.Store.
func (s *Store) Delete(ctx context.Context, name string) error {
	return s.address.Fail("delete", name, s.remove(ctx, name))
}

func (s *Store) remove(ctx context.Context, name string) error {
	if err := store.CheckName(name); err != nil {
		return err
	}
	reply, err := s.send(ctx, call{method: http.MethodDelete, path: api + s.object(name)})
	if err != nil {
		if err = s.confirmMissing(ctx, name, err); errors.Is(err, store.ErrNotFound) {
			return nil
		}
		return err
	}
	// Google answers 204, and fake-gcs-server 200 with a null.
	text, err := bucket.Answer(reply)
	if err == nil && reply.StatusCode != http.StatusNoContent && strings.TrimSpace(string(text)) != "null" {
		return errNotGCS
	}
	return err
}
