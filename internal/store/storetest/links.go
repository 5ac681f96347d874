package storetest

import (
	"bytes"
	"io"
	"net/http"
	"testing"
	"time"

	"github.com/cairn-workspaces/cairn/internal/store"
)

// Links tests that each link of an empty store does what it is for, and no more.
func Links(t *testing.T, s store.Store, client *http.Client) {
	const name = "ws/packs/a b+%2F?名"
	sign := func(use store.Use) store.Link {
		t.Helper()
		link, err := s.(store.Linker).Link(t.Context(), name, use, time.Hour)
		if err != nil || link.URL == "" || link.CreateOnly != (use == store.ToCreate) || (time.Until(link.Expires)-time.Hour).Abs() > 10*time.Minute {
			t.Fatalf("got %+v, %v", link, err)
		}
		return link
	}
	want := func(class int, method string, link store.Link, content string) string {
		t.Helper()
		request, _ := http.NewRequestWithContext(t.Context(), method, link.URL, bytes.NewReader([]byte(content)))
		request.Close = true // some servers hang up after a refusal, without saying so
		for name, value := range link.Header {
			request.Header.Set(name, value)
		}
		reply, err := client.Do(request)
		if err != nil {
			t.Fatal(err)
		}
		defer reply.Body.Close()
		text, _ := io.ReadAll(reply.Body)
		if reply.StatusCode/100 != class {
			t.Errorf("%s %q: got %s, want %dxx\n%s", method, content, reply.Status, class, text)
		}
		return string(text)
	}
	read, create, replace := sign(store.ToRead), sign(store.ToCreate), sign(store.ToReplace)
	want(2, http.MethodPut, create, "first")
	want(4, http.MethodPut, create, "again")
	want(4, http.MethodPut, store.Link{URL: create.URL, Header: replace.Header}, "without the condition")
	want(4, http.MethodPut, store.Link{URL: read.URL, Header: replace.Header}, "by a link to read")
	want(4, http.MethodDelete, replace, "")
	want(4, http.MethodGet, replace, "")
	if got := want(2, http.MethodGet, read, ""); got != "first" {
		t.Errorf("read %q", got)
	}
	want(2, http.MethodPut, replace, "second")
	wantObject(t, s, name, store.Range{}, []byte("second"))
}
