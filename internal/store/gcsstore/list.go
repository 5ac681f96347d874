package gcsstore

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strconv"
	"time"

	"github.com/cairn-workspaces/cairn/internal/store"
	"github.com/cairn-workspaces/cairn/internal/store/bucket"
)

// maxPage is the page size that Google recommends.
const maxPage = 1000

var errUnsure = errors.New("the store answered 404 for an object that it lists; check any cache or proxy in front of it")

// resource is what the API tells of an object.
type resource struct {
	Name    string
	Size    int64     `json:"size,string"`
	Created time.Time `json:"timeCreated"` // of these bytes; "updated" also moves with a storage class
	CRC32C  string
}

// List implements store.Store.
func (s *Store) List(ctx context.Context, dir, after string, limit int) ([]store.Object, error) {
	objects, err := s.address.List(ctx, s.page, dir, after, limit)
	return objects, s.address.Fail("list", dir, err)
}

// Roots implements store.Store.
func (s *Store) Roots(ctx context.Context) ([]string, error) {
	roots, err := s.address.Roots(ctx, s.page)
	return roots, s.address.Fail("list", "", err)
}

func (s *Store) page(ctx context.Context, query bucket.Query) (page bucket.Page, err error) {
	values := url.Values{
		"prefix": {query.Prefix}, "delimiter": {"/"}, "prettyPrint": {"false"},
		"fields": {"kind,nextPageToken,prefixes,items(name,size,timeCreated)"},
	}
	if query.After != "" {
		values.Set("startOffset", query.After)
	}
	values.Set("maxResults", strconv.Itoa(query.InclusiveSize(maxPage)))
	if query.Token != "" {
		values.Set("pageToken", query.Token)
	}
	var answer struct {
		Kind, NextPageToken string
		Prefixes            []string
		Items               []resource
	}
	switch err := s.ask(ctx, call{method: http.MethodGet, path: api + s.objects(), query: values}, &answer); {
	case statusOf(err) == http.StatusNotFound && bucket.RefusalIn(err).Code != "":
		return page, fmt.Errorf("%w: there is no bucket %q at %s; check the name, or create it", store.ErrNoStore, s.address.Bucket, s.endpoint)
	case err != nil:
		return page, err
	case answer.Kind != "storage#objects":
		return page, errNotGCS
	}
	page.Prefixes, page.Next = answer.Prefixes, answer.NextPageToken
	for _, item := range answer.Items {
		page.Objects = append(page.Objects, store.Object{Name: item.Name, Size: item.Size, Modified: item.Created})
	}
	return page, nil
}

// confirmMissing finds out what a 404 meant, and passes on any other error. The API has one
// code for a missing object and a missing bucket, and only a listing tells them apart.
func (s *Store) confirmMissing(ctx context.Context, name string, err error) error {
	if statusOf(err) != http.StatusNotFound {
		return err
	}
	key := s.address.Key(name)
	switch page, err := s.page(ctx, bucket.Query{Prefix: key, Limit: 1}); {
	case err != nil:
		return err
	case len(page.Objects) > 0 && page.Objects[0].Name == key:
		return errUnsure // or it has just appeared
	}
	return store.ErrNotFound
}

// confirmBucket is confirmMissing for a call that needs no object.
func (s *Store) confirmBucket(ctx context.Context, err error) error {
	if statusOf(err) != http.StatusNotFound {
		return err
	}
	_, missing := s.page(ctx, bucket.Query{Prefix: s.address.Prefix, Limit: 1})
	if errors.Is(missing, store.ErrNoStore) {
		return missing
	}
	return err
}
