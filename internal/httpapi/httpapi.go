// Package httpapi is what the pod's and the server's HTTP have in common: where a token
// is, and how an error is told.
package httpapi

import (
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"strings"

	"github.com/cairn-workspaces/cairn"
)

// The codes of refusals that only HTTP has.
const (
	ErrUnauthorized cairn.Code = "UNAUTHORIZED"
	ErrForbidden    cairn.Code = "FORBIDDEN"
	ErrAddOnly      cairn.Code = "ADD_ONLY"
	ErrTooLarge     cairn.Code = "TOO_LARGE"
	ErrRateLimited  cairn.Code = "RATE_LIMITED"
	ErrNotReady     cairn.Code = "NOT_READY"
	ErrUnavailable  cairn.Code = "UNAVAILABLE"
)

// statuses gives each code its status. The first that matches counts.
var statuses = []struct {
	status int
	codes  []cairn.Code
}{
	{http.StatusOK, []cairn.Code{cairn.ErrIncomplete}},
	{http.StatusBadRequest, []cairn.Code{cairn.ErrInvalid}},
	{http.StatusUnauthorized, []cairn.Code{ErrUnauthorized}},
	{http.StatusForbidden, []cairn.Code{ErrForbidden, ErrAddOnly}},
	{http.StatusNotFound, []cairn.Code{cairn.ErrNotFound}},
	{http.StatusConflict, []cairn.Code{cairn.ErrRescued, cairn.ErrConflict, cairn.ErrHeadMoved, cairn.ErrNameTaken, cairn.ErrEmptyDirectory, cairn.ErrExists}},
	{http.StatusGone, []cairn.Code{cairn.ErrDeleted}},
	{http.StatusInsufficientStorage, []cairn.Code{cairn.ErrQuota}},
	{http.StatusRequestEntityTooLarge, []cairn.Code{ErrTooLarge}},
	{http.StatusUnprocessableEntity, []cairn.Code{cairn.ErrLimit}},
	{http.StatusLocked, []cairn.Code{cairn.ErrKey}},
	{http.StatusTooManyRequests, []cairn.Code{ErrRateLimited}},
	{http.StatusServiceUnavailable, []cairn.Code{cairn.ErrNotDurable, cairn.ErrStore, cairn.ErrHistoryMissing, cairn.ErrDiskFull, cairn.ErrInterrupted, ErrNotReady, ErrUnavailable}},
}

// Status returns the HTTP status of an error, or of none.
func Status(err error) int {
	if err == nil {
		return http.StatusOK
	}
	for _, row := range statuses {
		for _, code := range row.codes {
			if errors.Is(err, code) {
				return row.status
			}
		}
	}
	return http.StatusInternalServerError
}

// Token returns a request's token: its Bearer, or its Basic password.
func Token(r *http.Request) string {
	if scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " "); strings.EqualFold(scheme, "Bearer") {
		return strings.TrimSpace(token)
	}
	_, password, _ := r.BasicAuth()
	return password
}

// Write sends a JSON value.
func Write(w http.ResponseWriter, status int, value any) {
	if w.Header().Get("Content-Type") == "" {
		w.Header().Set("Content-Type", "application/json")
	}
	w.Header().Set("X-Content-Type-Options", "nosniff")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(value) // the caller has gone
}

// Origin returns the scheme and host that a request was made to.
func Origin(r *http.Request) string {
	if r.TLS != nil || r.Header.Get("X-Forwarded-Proto") == "https" {
		return "https://" + r.Host
	}
	return "http://" + r.Host
}

// Listen listens at [host:]port. The host is loopback unless it is named.
func Listen(address string) (net.Listener, error) {
	if !strings.Contains(address, ":") {
		address = ":" + address
	}
	if strings.HasPrefix(address, ":") {
		address = "127.0.0.1" + address
	}
	listener, err := net.Listen("tcp", address)
	if err == nil {
		return listener, nil
	}
	code := cairn.ErrInvalid
	if _, ofSystem := errors.AsType[*os.SyscallError](err); ofSystem {
		code = cairn.ErrFailed
	}
	return nil, &cairn.Error{Code: code, Message: fmt.Sprintf("%v; give --listen a free PORT or HOST:PORT", err)}
}

// Failf returns an error with a code, which decides its status.
func Failf(code cairn.Code, format string, args ...any) *cairn.Error {
	return &cairn.Error{Code: code, Message: fmt.Sprintf(format, args...)}
}
