package storetest

import (
	"errors"
	"maps"
	"strings"
	"testing"

	"github.com/cairn-workspaces/cairn/internal/store"
)

// The kinds of failure that WantFailure knows besides the store's own errors.
var (
	ErrTransient = errors.New("one that may pass")
	ErrLasting   = errors.New("one that lasts")
)

// WantFailure checks an error's kind and its words, and that it is no other definite answer.
func WantFailure(t *testing.T, err, kind error, words ...string) {
	t.Helper()
	duration := ErrLasting
	if store.Transient(err) {
		duration = ErrTransient
	}
	ok := err != nil && (errors.Is(err, kind) || errors.Is(duration, kind))
	for _, definite := range []error{store.ErrNotFound, store.ErrExists, store.ErrNoStore} {
		ok = ok && errors.Is(err, definite) == errors.Is(kind, definite)
	}
	for _, word := range words {
		ok = ok && strings.Contains(err.Error(), word)
	}
	if !ok {
		t.Errorf("got %v; want %q, with %q", err, kind, words)
	}
}

// EveryCall returns how each kind of call to a store ends.
func EveryCall(t *testing.T, s store.Store) map[Kind]error {
	ctx := t.Context()
	errs := map[Kind]error{
		Copy:   s.Copy(ctx, "ws/a", "ws/b"),
		"put":  store.Put(ctx, s, "ws/c", []byte("x")),
		Upload: s.Upload("ws/d").Send(ctx, store.Part{Number: 1, Data: make([]byte, 256<<10)}),
	}
	maps.Copy(errs, everyOp(ctx, s, "ws/a"))
	return errs
}

// WantContent checks all of an object's bytes.
func WantContent(t *testing.T, s store.Store, name string, want []byte) {
	t.Helper()
	wantObject(t, s, name, store.Range{}, want)
}
