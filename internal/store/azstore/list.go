package azstore

import (
	"context"
	"encoding/xml"
	"net/http"
	"net/url"
	"strconv"

	"github.com/cairn-workspaces/cairn/internal/store"
	"github.com/cairn-workspaces/cairn/internal/store/bucket"
)

// maxPage is the most names that the service returns for one request.
const maxPage = 5000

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

type listing struct {
	XMLName xml.Name `xml:"EnumerationResults"`
	Blobs   []struct {
		Name     listedName
		Size     int64  `xml:"Properties>Content-Length"`
		Modified string `xml:"Properties>Last-Modified"`
		Kind     string `xml:"Properties>ResourceType"`
	} `xml:"Blobs>Blob"`
	Prefixes   []listedName `xml:"Blobs>BlobPrefix>Name"`
	NextMarker string
}

// listedName is escaped if it has a character that XML cannot hold.
type listedName struct {
	Text    string `xml:",chardata"`
	Encoded bool   `xml:",attr"`
}

func (n listedName) String() string {
	if plain, err := url.PathUnescape(n.Text); n.Encoded && err == nil {
		return plain
	}
	return n.Text
}

func (s *Store) page(ctx context.Context, query bucket.Query) (page bucket.Page, err error) {
	values := url.Values{"restype": {"container"}, "comp": {"list"}, "delimiter": {"/"}, "maxresults": {strconv.Itoa(query.InclusiveSize(maxPage))}}
	if query.Prefix != "" {
		values.Set("prefix", query.Prefix)
	}
	if query.Token != "" {
		values.Set("marker", query.Token)
	} else if query.After != "" {
		values.Set("startFrom", query.After)
	}
	var answer listing
	if err := s.ask(ctx, call{method: http.MethodGet, path: "/" + bucket.Escape(s.address.Bucket), query: values}, &answer); err != nil {
		return page, err
	}
	for _, blob := range answer.Blobs {
		if blob.Kind != "directory" { // as an account with a hierarchical namespace has them
			modified, _ := http.ParseTime(blob.Modified) // no safety rests on it
			page.Objects = append(page.Objects, store.Object{Name: blob.Name.String(), Size: blob.Size, Modified: modified})
		}
	}
	for _, prefix := range answer.Prefixes {
		page.Prefixes = append(page.Prefixes, prefix.String())
	}
	page.Next = answer.NextMarker
	return page, nil
}
