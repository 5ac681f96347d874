package httpstore

import (
	"context"
	"encoding/xml"
	"errors"
	"fmt"
	"io"
	"net/http"

	"github.com/cairn-workspaces/cairn/internal/store"
	"github.com/cairn-workspaces/cairn/internal/store/bucket"
)

// bucketAnswers are the codes of the definite answers to a link. All clouds give them in the
// same XML, and Google's are those of S3.
var bucketAnswers = map[string]error{
	"NoSuchKey": store.ErrNotFound, "BlobNotFound": store.ErrNotFound,
	"BlobAlreadyExists": store.ErrExists, "UnauthorizedBlobOverwrite": store.ErrExists,
}

func (s *Store) putByLink(ctx context.Context, link store.Link, content *io.SectionReader) error {
	response, err := s.send(ctx, http.MethodPut, link.URL, link.Header, content, content.Size())
	if err != nil {
		return err
	}
	if (response.StatusCode == http.StatusOK || response.StatusCode == http.StatusCreated) && response.Header.Get("ETag") != "" {
		return response.Body.Close()
	}
	return refusalOfLink(response)
}

// orExists looks whether a link was forbidden because its name is taken. So it is on Azure and
// Google's cloud, where to replace an object takes a right that a link to create it may lack.
func (s *Store) orExists(ctx context.Context, name string, err error) error {
	if bucket.RefusalIn(err).Status == http.StatusForbidden {
		if _, unread := store.Get(ctx, s, name, store.Range{Length: 1}); unread == nil || errors.Is(unread, store.ErrShort) {
			return store.ErrExists
		}
	}
	return err
}

func (s *Store) getByLink(ctx context.Context, link store.Link, part store.Range) (*http.Response, error) {
	header := map[string]string{}
	if wanted := part.Header(); wanted != "" {
		header["Range"] = wanted
	}
	response, err := s.send(ctx, http.MethodGet, link.URL, header, nil, 0)
	if err != nil || response.StatusCode == http.StatusOK || response.StatusCode == http.StatusPartialContent {
		return response, err
	}
	return nil, refusalOfLink(response)
}

// refusalOfLink is a definite answer or else transient, as the next attempt gets a new link.
func refusalOfLink(response *http.Response) error {
	defer response.Body.Close()
	var body struct{ Code string }
	_ = xml.NewDecoder(io.LimitReader(response.Body, 64<<10)).Decode(&body) // a proxy's answer has no code
	refusal := bucket.Refusal{Status: response.StatusCode, Code: body.Code}
	switch answer, definite := bucketAnswers[body.Code]; {
	case definite:
		return answer
	case refusal.Status == http.StatusPreconditionFailed && response.Request.Method == http.MethodPut:
		return store.ErrExists
	case refusal.Status == http.StatusRequestedRangeNotSatisfiable:
		return store.ErrShort
	case refusal.Status == http.StatusTooManyRequests, body.Code == "SlowDown", body.Code == "ServerBusy":
		return refusal.Throttled()
	}
	return refusal.As(fmt.Errorf("the bucket at %s answered %s to a link of the server's; if sandboxes cannot reach it, run the server with --no-links", response.Request.URL.Host, refusal))
}
