package azstore

import (
	"cmp"
	"context"
	"encoding/xml"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/cairn-workspaces/cairn/internal/store"
	"github.com/cairn-workspaces/cairn/internal/store/bucket"
)

// version is recent enough for a listing to take startFrom.
const version = "2023-11-03"

var (
	errNotAzure = errors.New("the reply is not one that Blob Storage gives; check the account's endpoint and any proxy on the way")
	advice      = bucket.Advice{
		Denied: "check the Azure credentials, this machine's clock and the account's firewall; " +
			"an identity needs the role Storage Blob Data Contributor, and a SAS the permissions rwl, and d to delete",
		Otherwise: "check the store's address and the AZURE_STORAGE_* variables",
	}
)

// call is one request to the API.
type call struct {
	method, path string
	query        url.Values
	header       map[string]string
	body         []byte
}

// url returns an address in the account, with the SAS if there is one.
func (s *Store) url(path string, query url.Values) string {
	all := url.Values{}
	maps.Copy(all, s.sas)
	maps.Copy(all, query)
	if len(all) == 0 {
		return s.endpoint + path
	}
	return s.endpoint + path + "?" + bucket.Encode(all)
}

// send returns a success, which may be any web server's.
func (s *Store) send(ctx context.Context, c call) (*http.Response, error) {
	request, err := bucket.NewRequest(ctx, c.method, s.url(c.path, c.query), c.header, c.body)
	if err != nil {
		return nil, err
	}
	request.Header.Set("x-ms-date", time.Now().UTC().Format(http.TimeFormat))
	request.Header.Set("x-ms-version", version)
	if err := s.authorize(request); err != nil {
		return nil, err
	}
	reply, err := s.client.Send(request)
	if err != nil || reply.StatusCode/100 == 2 {
		return reply, err
	}
	refusal := refusalOf(reply)
	return nil, refusal.As(s.explain(refusal))
}

// sendChecked is send for an answer whose body cannot show that it is the service's.
func (s *Store) sendChecked(ctx context.Context, c call) (*http.Response, error) {
	reply, err := s.send(ctx, c)
	if err == nil && reply.Header.Get("x-ms-request-id") == "" {
		_ = reply.Body.Close()
		return nil, errNotAzure
	}
	return reply, err
}

// do makes a call whose answer is all in its header.
func (s *Store) do(ctx context.Context, c call) (http.Header, error) {
	reply, err := s.sendChecked(ctx, c)
	if err != nil {
		return nil, err
	}
	_, _ = bucket.Answer(reply) // only to keep the connection
	return reply.Header, nil
}

// ask decodes the answer to a call.
func (s *Store) ask(ctx context.Context, c call, answer any) error {
	reply, err := s.send(ctx, c)
	if err != nil {
		return err
	}
	text, err := bucket.Answer(reply)
	if err == nil && xml.Unmarshal(text, answer) != nil {
		return errNotAzure
	}
	return err
}

func refusalOf(reply *http.Response) bucket.Refusal {
	text, _ := bucket.Answer(reply) // the header says enough
	var body struct{ Code, Message, AuthenticationErrorDetail string }
	_ = xml.Unmarshal(text, &body)
	// Further lines hold a request id and the time. The detail says whether the clock, the expiry or
	// the key is at fault, and goes on to quote the signature.
	message, _, _ := strings.Cut(cmp.Or(body.AuthenticationErrorDetail, body.Message), "\n")
	if strings.Contains(message, "MAC signature") {
		message = "the key is not the account's"
	}
	return bucket.Refusal{Status: reply.StatusCode, Code: cmp.Or(reply.Header.Get("x-ms-error-code"), body.Code), Message: message}
}

func (s *Store) explain(r bucket.Refusal) error {
	switch r.Code {
	case "BlobNotFound":
		return store.ErrNotFound
	case "ContainerNotFound", "ContainerBeingDeleted":
		return fmt.Errorf("%w: there is no container %q at %s; check the name, or create it", store.ErrNoStore, s.address.Bucket, s.endpoint)
	case "ServerBusy":
		return r.Throttled()
	case "Md5Mismatch":
		return r.Damaged()
	case "BlobArchived", "BlobBeingRehydrated": // these 409s last
		return store.Permanent(fmt.Errorf("the store answered %s; move the blob out of the archive tier, and remove the rule that put it there", r))
	case "BlobImmutableDueToPolicy", "BlobImmutableDueToLegalHold":
		return fmt.Errorf("%w (%s); the container keeps its blobs unchanged for now", store.ErrDenied, r)
	}
	return r.Explain(advice)
}

func codeOf(err error) string { return bucket.RefusalIn(err).Code }
