package bucket

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"strings"

	"github.com/cairn-workspaces/cairn/internal/store"
)

// Refusal is a reply that is not a success. It is zero if there was none.
type Refusal struct {
	Status        int
	Code, Message string // the provider's own
}

func (r Refusal) String() string {
	text := fmt.Sprintf("%d %s", r.Status, cmp.Or(r.Code, http.StatusText(r.Status)))
	if r.Message == "" || r.Message == http.StatusText(r.Status) {
		return text
	}
	return fmt.Sprintf("%s: %.300s", text, OneLine(r.Message))
}

// OneLine makes a provider's text fit into a sentence.
func OneLine(text string) string {
	return strings.TrimSuffix(strings.Join(strings.Fields(text), " "), ".")
}

// Advice says what to check, in one provider's terms.
type Advice struct{ Denied, Otherwise string }

// Explain returns what the status means with any provider.
func (r Refusal) Explain(advice Advice) error {
	switch {
	case r.Status == http.StatusUnauthorized, r.Status == http.StatusForbidden:
		return fmt.Errorf("%w (%s); %s", store.ErrDenied, r, advice.Denied)
	case r.Status == http.StatusTooManyRequests:
		return r.Throttled()
	case r.Status == http.StatusRequestedRangeNotSatisfiable:
		return fmt.Errorf("%w: it ends before the range starts", store.ErrShort)
	// A 409 says that another write is under way, and that one may yet fail.
	case r.Status == http.StatusConflict, r.Status == http.StatusRequestTimeout, r.Status >= http.StatusInternalServerError:
		return fmt.Errorf("the store answered %s; try again later", r)
	}
	return store.Permanent(fmt.Errorf("the store answered %s; %s", r, advice.Otherwise))
}

// MayPass reports whether a request that got this status is worth making again.
func MayPass(status int) bool { return store.Transient(Refusal{Status: status}.Explain(Advice{})) }

// Throttled explains a request to slow down.
func (r Refusal) Throttled() error {
	return fmt.Errorf("%w (%s); try again later", store.ErrThrottled, r)
}

// Damaged explains a checksum that did not match.
func (r Refusal) Damaged() error {
	return fmt.Errorf("the upload did not arrive intact (%s); check the network", r)
}

// As returns the explanation as an error from which RefusalIn gets r back.
func (r Refusal) As(explanation error) error { return refused{explanation, r} }

type refused struct {
	error
	Refusal Refusal
}

func (r refused) Unwrap() error { return r.error }

// RefusalIn returns the refusal behind an error.
func RefusalIn(err error) Refusal {
	found, _ := errors.AsType[refused](err)
	return found.Refusal
}
