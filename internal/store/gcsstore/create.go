package gcsstore

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/base64"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"net/http"
	"net/url"

	"github.com/cairn-workspaces/cairn/internal/store"
	"github.com/cairn-workspaces/cairn/internal/store/bucket"
)

// ifAbsent makes a write create-only when it is "0", a generation that no object has.
const ifAbsent = "ifGenerationMatch"

// Create implements store.Store.
func (s *Store) Create(ctx context.Context, name string, data []byte) error {
	err := store.CheckName(name)
	if err == nil {
		err = s.orExists(ctx, name, s.put(ctx, name, data, url.Values{ifAbsent: {"0"}}))
	}
	return s.address.Fail("create", name, err)
}

// put sends an object in one request, with a checksum by which a damaged one is refused.
func (s *Store) put(ctx context.Context, name string, data []byte, query url.Values) error {
	query.Set("uploadType", "multipart")
	query.Set("name", s.address.Key(name))
	boundary := rand.Text()
	head := fmt.Appendf(nil, "--%[1]s\r\nContent-Type: %s\r\n\r\n{\"crc32c\":%q}\r\n--%[1]s\r\nContent-Type: application/octet-stream\r\n\r\n",
		boundary, jsonType, encodeSum(addToSum(0, data)))
	var written resource
	err := s.ask(ctx, call{
		method: http.MethodPost, path: "/upload" + api + s.objects(), query: query,
		header: map[string]string{"Content-Type": "multipart/related; boundary=" + boundary},
		body:   [][]byte{head, data, []byte("\r\n--" + boundary + "--\r\n")},
	}, &written)
	if err == nil && !s.isObject(written, name, int64(len(data))) {
		return errNotGCS
	}
	return s.confirmBucket(ctx, err)
}

// isObject tells the store's word from any web server's 200.
func (s *Store) isObject(written resource, name string, size int64) bool {
	return written.Name == s.address.Key(name) && written.Size == size
}

// orExists turns the refusal of a create-only write into ErrExists, if the name is taken.
// That can be a 403, since to write to a taken name takes the right to delete.
func (s *Store) orExists(ctx context.Context, name string, err error) error {
	switch refusal := bucket.RefusalIn(err); {
	// Organisation policies refuse with a 412 too, for a reason of their own.
	case refusal.Status == http.StatusPreconditionFailed && refusal.Code == "conditionNotMet":
		return store.ErrExists
	case refusal.Status == http.StatusPreconditionFailed, refusal.Status == http.StatusForbidden:
		if _, found := s.stat(ctx, name); found {
			return store.ErrExists
		}
	}
	return err
}

func (s *Store) stat(ctx context.Context, name string) (object resource, found bool) {
	err := s.ask(ctx, call{method: http.MethodGet, path: api + s.object(name)}, &object)
	return object, err == nil && object.Name == s.address.Key(name)
}

// Copy implements store.Store.
func (s *Store) Copy(ctx context.Context, from, to string) error {
	err := cmp.Or(store.CheckName(from), store.CheckName(to))
	if err == nil {
		err = s.confirmMissing(ctx, from, s.orExists(ctx, to, s.rewrite(ctx, from, to)))
	}
	if errors.Is(err, store.ErrExists) {
		return nil
	}
	return s.address.Fail("copy", from, err)
}

// rewrite takes one request, unless the bytes must be moved or encrypted anew.
func (s *Store) rewrite(ctx context.Context, from, to string) error {
	query := url.Values{ifAbsent: {"0"}}
	for {
		var answer struct {
			Done         bool
			RewriteToken string
		}
		err := s.ask(ctx, call{method: http.MethodPost, path: api + s.object(from) + "/rewriteTo" + s.object(to), query: query}, &answer)
		if err != nil || answer.Done {
			return err
		}
		if answer.RewriteToken == "" {
			return errNotGCS
		}
		query.Set("rewriteToken", answer.RewriteToken)
	}
}

func addToSum(sum uint32, data []byte) uint32 {
	return crc32.Update(sum, crc32.MakeTable(crc32.Castagnoli), data)
}

func encodeSum(sum uint32) string {
	return base64.StdEncoding.EncodeToString(binary.BigEndian.AppendUint32(nil, sum))
}
