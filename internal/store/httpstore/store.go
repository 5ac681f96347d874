package httpstore

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"io"
	"net/http"
	"net/url"
	"strconv"
	"sync"
	"time"

	"github.com/cairn-workspaces/cairn/internal/lru"
	"github.com/cairn-workspaces/cairn/internal/store"
	"github.com/cairn-workspaces/cairn/internal/store/bucket"
)

const (
	// Prefix starts the paths of the store's routes.
	Prefix = "/api/store/"
	// linkFrom is the size from which an object is worth asking for a link.
	linkFrom = 256 << 10
	// ExpiresHeader tells when the link in a redirect ends.
	ExpiresHeader = "Cairn-Expires"
)

// Store is a store.Store behind a server. Each call is one attempt: wrap it in store.WithRetry.
type Store struct {
	*Client
	// Spool is a directory for objects that must be whole before they are sent.
	Spool string

	reads *lru.Cache[readKey, store.Link]
	slots sync.Map // of names, to their links
}

// readKey lets a link lapse well before it ends.
type readKey struct {
	name   string
	minute int64
}

var _ store.Store = (*Store)(nil)

// New returns the store of a client's server. It sends no request.
func New(client *Client, spool string) *Store {
	return &Store{Client: client, Spool: spool, reads: lru.New[readKey, store.Link](1024)}
}

func (s *Store) fail(op, name string, err error) error {
	if err == nil {
		return nil
	}
	return &store.Error{Op: op, Name: s.address + "/" + name, Err: err}
}

func named(name string) url.Values { return url.Values{"name": {name}} }

// Create implements store.Store.
func (s *Store) Create(ctx context.Context, name string, data []byte) error {
	return s.fail("create", name, s.put(ctx, "object", name, io.NewSectionReader(bytes.NewReader(data), 0, int64(len(data)))))
}

// put sends an object by a link if the server gives one, and else to a route of the server's.
func (s *Store) put(ctx context.Context, route, name string, content *io.SectionReader) error {
	if err := store.CheckName(name); err != nil {
		return err
	}
	if content.Size() >= linkFrom {
		var link store.Link
		query := url.Values{"name": {name}, "size": {strconv.FormatInt(content.Size(), 10)}}
		if err := s.Call(ctx, http.MethodPost, Prefix+"link", query, nil, &link); err != nil {
			return err
		}
		if link.URL != "" {
			return s.orExists(ctx, name, s.putByLink(ctx, link, content))
		}
	}
	response, err := s.request(ctx, http.MethodPut, Prefix+route, named(name), "application/octet-stream", content, content.Size())
	if err != nil {
		return err
	}
	return response.Body.Close()
}

// Open implements store.Store.
func (s *Store) Open(ctx context.Context, name string, part store.Range) (io.ReadCloser, error) {
	fail := func(err error) error { return s.fail("read", name, err) }
	if err := cmp.Or(store.CheckName(name), part.Check()); err != nil {
		return nil, fail(err)
	}
	key := readKey{name, time.Now().Unix() / 60}
	link, linked := s.reads.Get(key)
	if !linked || time.Now().After(link.Expires) {
		query := url.Values{"name": {name}, "offset": {strconv.FormatInt(part.Offset, 10)}, "length": {strconv.FormatInt(part.Length, 10)}}
		length := part.Length
		if part.AtMost {
			query["at_most"], length = []string{"1"}, 0
		}
		response, err := s.request(ctx, http.MethodGet, Prefix+"object", query, "", nil, 0)
		if err != nil {
			return nil, fail(err)
		}
		if response.StatusCode != http.StatusTemporaryRedirect {
			return store.Exactly(response.Body, cmp.Or(length, response.ContentLength), fail), nil
		}
		_ = response.Body.Close()
		link = store.Link{URL: response.Header.Get("Location")}
		link.Expires, _ = time.Parse(time.RFC3339, response.Header.Get(ExpiresHeader))
		s.reads.Put(key, link, 1)
	}
	response, err := s.getByLink(ctx, link, part)
	if err != nil {
		return nil, fail(err)
	}
	return bucket.Content(response, part, fail)
}

// List implements store.Store.
func (s *Store) List(ctx context.Context, dir, after string, limit int) (objects []store.Object, err error) {
	if err = store.CheckDir(dir); err == nil {
		err = s.Call(ctx, http.MethodGet, Prefix+"list", url.Values{"name": {dir}, "after": {after}, "limit": {strconv.Itoa(limit)}}, nil, &objects)
	}
	return objects, s.fail("list", dir, err)
}

// Roots implements store.Store.
func (s *Store) Roots(ctx context.Context) (roots []string, err error) {
	err = s.Call(ctx, http.MethodGet, Prefix+"roots", nil, nil, &roots)
	return roots, s.fail("list", "", err)
}

// Copy implements store.Store.
func (s *Store) Copy(ctx context.Context, from, to string) error {
	err := cmp.Or(store.CheckName(from), store.CheckName(to))
	if err == nil {
		err = s.Call(ctx, http.MethodPost, Prefix+"copy", url.Values{"name": {to}, "from": {from}}, nil, nil)
	}
	return s.fail("copy", from, err)
}

// Delete implements store.Store.
func (s *Store) Delete(ctx context.Context, name string) error {
	err := store.CheckName(name)
	if err == nil {
		err = s.Call(ctx, http.MethodDelete, Prefix+"object", named(name), nil, nil)
	}
	return s.fail("delete", name, err)
}

func ignoreExists(err error) error {
	if errors.Is(err, store.ErrExists) {
		return nil
	}
	return err
}
