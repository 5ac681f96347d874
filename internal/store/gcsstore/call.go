package gcsstore

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"html"
	"net/http"
	"net/url"
	"strings"

	"github.com/cairn-workspaces/cairn/internal/store/bucket"
)

const jsonType = "application/json"

var (
	errNotGCS = errors.New("the reply is not one that Cloud Storage gives; check " + emulatorVariable + ", " + endpointVariable + " and any proxy on the way")
	advice    = bucket.Advice{
		Denied:    "check the Google credentials, and that they have storage.objects.create, get and list, and delete to replace or remove an object",
		Otherwise: "check the store's address and the bucket's settings",
	}
)

// call is one request to the API.
type call struct {
	host         string // if not the store's endpoint
	method, path string
	query        url.Values
	header       map[string]string
	body         [][]byte
}

// send returns a success, or the reply that an upload is not yet whole.
func (s *Store) send(ctx context.Context, c call) (*http.Response, error) {
	address := cmp.Or(c.host, s.endpoint) + c.path
	if len(c.query) > 0 {
		address += "?" + bucket.Encode(c.query)
	}
	request, err := bucket.NewRequest(ctx, c.method, address, c.header, c.body...)
	if err != nil {
		return nil, err
	}
	if s.account != nil {
		token, err := s.account.token.Get(ctx)
		if err != nil {
			return nil, err
		}
		request.Header.Set("Authorization", "Bearer "+token)
	}
	reply, err := s.client.Send(request)
	if err != nil || reply.StatusCode/100 == 2 || reply.StatusCode == statusIncomplete && c.method == http.MethodPut {
		return reply, err
	}
	refusal := refusalOf(reply)
	return nil, refusal.As(explain(refusal))
}

// ask decodes the answer to a call.
func (s *Store) ask(ctx context.Context, c call, answer any) error {
	reply, err := s.send(ctx, c)
	if err != nil {
		return err
	}
	return decode(reply, answer)
}

func decode(reply *http.Response, answer any) error {
	text, err := bucket.Answer(reply)
	if err == nil && json.Unmarshal(text, answer) != nil {
		return errNotGCS
	}
	return err
}

// refusalOf reads JSON, or the plain text with which a download is refused.
func refusalOf(reply *http.Response) bucket.Refusal {
	text, _ := bucket.Answer(reply) // the status says enough
	refusal := bucket.Refusal{Status: reply.StatusCode}
	var body struct {
		Error struct {
			Message string
			Errors  []struct{ Reason string }
		}
	}
	if json.Unmarshal(text, &body) == nil {
		if refusal.Message = body.Error.Message; len(body.Error.Errors) > 0 {
			refusal.Code = body.Error.Errors[0].Reason
		}
	} else if !bytes.HasPrefix(bytes.TrimSpace(text), []byte("<")) {
		refusal.Message = html.UnescapeString(string(text))
	}
	return refusal
}

func explain(r bucket.Refusal) error {
	switch {
	case r.Code == "rateLimitExceeded", r.Code == "userRateLimitExceeded": // which may come as a 403
		return r.Throttled()
	case r.Status == http.StatusBadRequest && strings.Contains(strings.ToUpper(r.Message), "CRC32C"):
		return r.Damaged()
	}
	return r.Explain(advice)
}

func statusOf(err error) int { return bucket.RefusalIn(err).Status }
