// Package azstore keeps a store under a prefix of a container in Azure Blob Storage.
//
// It speaks the REST API itself, since the few calls that it needs are a small part of
// Microsoft's client. Each call is one attempt: wrap the store in store.WithRetry.
package azstore

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"

	"github.com/cairn-workspaces/cairn/internal/store"
	"github.com/cairn-workspaces/cairn/internal/store/bucket"
)

// Scheme starts the address of such a store.
const Scheme = "az"

// Store is a store.Store in a container.
type Store struct {
	address bucket.Address
	account
	client bucket.Client

	// Without a key or a SAS:
	token      bucket.Expiring[string]
	delegation bucket.Expiring[delegationKey]
	signing    bucket.Signing
}

var _ store.Store = (*Store)(nil)

// New returns the store at az://container[/prefix], in the account that the environment names. It sends no request.
func New(address string) (*Store, error) {
	at, ok := bucket.Parse(Scheme, address)
	if !ok || strings.Contains(at.Bucket, ".") {
		return nil, fmt.Errorf("%q is not an Azure address; write az://container or az://container/prefix, and put the account in %s", address, accountVariable)
	}
	found, err := readAccount()
	if err != nil {
		return nil, fmt.Errorf("open %s: %w", address, err)
	}
	s := &Store{address: at, account: found, client: bucket.NewClient()}
	s.token.Fetch, s.token.Margin = tokensOf(nil), tokenMargin
	s.delegation.Fetch, s.delegation.Margin = s.fetchDelegationKey, delegationMargin
	return s, nil
}

// Endpoint returns the address of the account's service.
func (s *Store) Endpoint() string { return s.endpoint }

// Open implements store.Store.
func (s *Store) Open(ctx context.Context, name string, part store.Range) (io.ReadCloser, error) {
	fail := func(err error) error { return s.address.Fail("read", name, err) }
	if err := cmp.Or(store.CheckName(name), part.Check()); err != nil {
		return nil, fail(err)
	}
	reply, err := s.sendChecked(ctx, call{method: http.MethodGet, path: s.address.Path(name), header: map[string]string{"Range": part.Header()}})
	if err != nil {
		return nil, fail(err)
	}
	return bucket.Content(reply, part, fail)
}

// Delete implements store.Store.
func (s *Store) Delete(ctx context.Context, name string) error {
	err := store.CheckName(name)
	if err == nil {
		err = s.remove(ctx, name, "")
	}
	return s.address.Fail("delete", name, err)
}

// remove deletes a blob if it has an ETag, or any if that is empty.
func (s *Store) remove(ctx context.Context, name, etag string) error {
	_, err := s.do(ctx, call{
		method: http.MethodDelete, path: s.address.Path(name),
		header: map[string]string{"If-Match": etag, "x-ms-delete-snapshots": "include"}, // a blob with snapshots is kept otherwise
	})
	if errors.Is(err, store.ErrNotFound) {
		return nil
	}
	return err
}

func (s *Store) properties(ctx context.Context, name string) (http.Header, error) {
	return s.do(ctx, call{method: http.MethodHead, path: s.address.Path(name)})
}
