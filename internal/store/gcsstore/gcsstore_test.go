package gcsstore

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/cairn-workspaces/cairn/internal/store"
	"github.com/cairn-workspaces/cairn/internal/store/cloudtest"
	"github.com/cairn-workspaces/cairn/internal/store/s3test"
	"github.com/cairn-workspaces/cairn/internal/store/storetest"
	"github.com/cairn-workspaces/cairn/internal/treetest"
)

var (
	server *cloudtest.Google
	sample = storetest.Bytes(300_000)
	// eager retries without the default's pauses.
	eager = store.Policy{Attempts: 4, Delay: time.Millisecond}
)

func TestMain(m *testing.M) {
	dir, err := os.MkdirTemp("", "gcsstore")
	if err == nil {
		server, err = cloudtest.StartGoogle(dir)
	}
	if err != nil {
		log.Fatal(err)
	}
	m.Run()
	server.Close()
	_ = os.RemoveAll(dir)
}

var must = treetest.Must

// open takes settings that override those of the test server.
func open(t *testing.T, address string, env ...string) *Store {
	t.Helper()
	s3test.Setenv(t, append(server.Env(), env...))
	s, err := New(address)
	must(t, err)
	return s
}

func newBucket(t *testing.T) string {
	t.Helper()
	address, err := server.NewBucket()
	must(t, err)
	return address
}

// behind returns a store that holds sample as "a", with a meddler in front of it.
func behind(t *testing.T, meddle cloudtest.Meddler) *Store {
	t.Helper()
	address := newBucket(t)
	must(t, open(t, address).Create(t.Context(), "a", sample))
	return open(t, address, server.EnvAt(cloudtest.Front(t, server.Endpoint, meddle))...)
}

func TestConformance(t *testing.T) {
	emulator := emulatorVariable + "=" + server.Emulator
	storetest.Suite{
		New:     func(t *testing.T) store.Store { return open(t, newBucket(t)+"/some/prefix", emulator) },
		Missing: func(t *testing.T) store.Store { return open(t, "gs://no-such-bucket", emulator) },
	}.Run(t)
}

func TestSettings(t *testing.T) {
	for setting, want := range map[string]string{
		endpointVariable + "=": "https://storage.googleapis.com", emulatorVariable + "=localhost:4443": "http://localhost:4443",
		emulatorVariable + "=https://localhost:4443/storage/v1/": "https://localhost:4443",
	} {
		if got := open(t, "gs://bucket", setting).Endpoint(); got != want {
			t.Errorf("%s: got %s", setting, got)
		}
	}
	for _, address := range []string{"gs://", "gs:///p", "gs://host:1/b", "gs://b//p", "s3://b"} {
		_, err := New(address)
		storetest.WantFailure(t, err, storetest.ErrTransient, "write gs://bucket")
	}
	t.Setenv(emulatorVariable, "ftp://host")
	_, err := New("gs://bucket")
	storetest.WantFailure(t, err, storetest.ErrTransient, emulatorVariable+" is not a URL")
}

func TestMissingBucket(t *testing.T) {
	for _, err := range storetest.EveryCall(t, open(t, "gs://no-such-bucket")) {
		storetest.WantFailure(t, err, store.ErrNoStore, `no bucket "no-such-bucket"`)
	}
}

func TestWebServerIsNoStore(t *testing.T) {
	for _, page := range []string{"", "<html><body>Please log in</body></html>", `{"login":"required"}`} {
		for _, status := range []int{http.StatusOK, http.StatusFound, http.StatusNotFound} {
			s := behind(t, func(w http.ResponseWriter, _ *http.Request, _ http.Handler) {
				w.WriteHeader(status)
				fmt.Fprint(w, page)
			})
			for _, err := range storetest.EveryCall(t, s) {
				storetest.WantFailure(t, err, map[bool]error{true: errNotGCS, false: storetest.ErrLasting}[status == http.StatusOK])
			}
		}
	}
}

func TestRefusals(t *testing.T) {
	for _, c := range []struct {
		status       int
		reason, want string
		kind         error
	}{
		{401, "authError", "check the Google credentials", store.ErrDenied},
		{403, "forbidden", "storage.objects.create", store.ErrDenied},
		{403, "rateLimitExceeded", "try again", store.ErrThrottled},
		{429, "rateLimitExceeded", "try again", store.ErrThrottled},
		{408, "", "try again", storetest.ErrTransient},
		{503, "backendError", "try again", storetest.ErrTransient},
		{400, "required", "the bucket's settings", storetest.ErrLasting},
		{412, "orgPolicyConstraintFailed", "the bucket's settings", storetest.ErrLasting},
	} {
		s := behind(t, func(w http.ResponseWriter, _ *http.Request, _ http.Handler) {
			cloudtest.Refuse(w, c.status, c.reason, "In\nGoogle's words.")
		})
		for _, err := range storetest.EveryCall(t, s) {
			storetest.WantFailure(t, err, c.kind, "gs://bucket-", "In Google's words", c.want)
		}
	}
}

func TestNotFoundIsConfirmed(t *testing.T) {
	s := behind(t, func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		if strings.HasSuffix(r.URL.Path, "/o") {
			next.ServeHTTP(w, r)
		} else {
			http.NotFound(w, r)
		}
	})
	_, err := s.Open(t.Context(), "a", store.Range{})
	for _, err := range []error{err, s.Delete(t.Context(), "a"), s.Copy(t.Context(), "a", "b")} {
		storetest.WantFailure(t, err, storetest.ErrTransient, "an object that it lists")
	}
}

func TestWriterWhoMayNotDelete(t *testing.T) {
	s := behind(t, func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		if r.Method == http.MethodGet {
			next.ServeHTTP(w, r)
		} else {
			cloudtest.Refuse(w, http.StatusForbidden, "forbidden", "The caller does not have storage.objects.delete access.")
		}
	})
	storetest.WantFailure(t, s.Create(t.Context(), "a", nil), store.ErrExists)
	storetest.WantFailure(t, s.Create(t.Context(), "b", nil), store.ErrDenied)
	must(t, errors.Join(s.Copy(t.Context(), "b", "a"), store.Put(t.Context(), s, "a", sample)))
	storetest.WantFailure(t, store.Put(t.Context(), s, "a", make([]byte, len(sample))), store.ErrDenied)
}

func TestDamagedUploadIsRejected(t *testing.T) {
	s := behind(t, func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		body, _ := io.ReadAll(r.Body)
		r.Body = io.NopCloser(bytes.NewReader(bytes.ReplaceAll(body, []byte("intact"), []byte("broken"))))
		next.ServeHTTP(w, r)
	})
	storetest.WantFailure(t, s.Create(t.Context(), "b", []byte("intact")), storetest.ErrTransient, "did not arrive intact")
	_, err := s.Open(t.Context(), "b", store.Range{})
	storetest.WantFailure(t, err, store.ErrNotFound)
}

func TestCutDownloadResumes(t *testing.T) {
	ranges := make(chan string, 10)
	s := behind(t, func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		if ranges <- r.Header.Get("Range"); len(ranges) == 1 {
			cloudtest.CutReply(w, r, next, 100_000)
		}
		next.ServeHTTP(w, r)
	})
	storetest.WantContent(t, store.WithRetry(s, eager), "a", sample)
	if got := []string{<-ranges, <-ranges}; !slices.Equal(got, []string{"", "bytes=99999-"}) {
		t.Errorf("asked for %q", got)
	}
}

func TestListingAfterANameIsOneSmallPage(t *testing.T) {
	sizes := make(chan int, 10)
	s := behind(t, func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		if r.Method == http.MethodGet {
			seen := httptest.NewRecorder()
			next.ServeHTTP(seen, r)
			sizes <- strings.Count(seen.Body.String(), `"name"`)
		}
		next.ServeHTTP(w, r)
	})
	for i := range 10 {
		must(t, s.Create(t.Context(), fmt.Sprint("log/", i), nil))
	}
	if got, err := s.List(t.Context(), "log", "4", 2); err != nil || len(got) != 2 || got[0].Name != "5" || len(sizes) != 1 || <-sizes != 3 {
		t.Errorf("got %v, %v", got, err)
	}
}

func TestSlowCopyIsSeenThrough(t *testing.T) {
	s := behind(t, func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		if r.Method == http.MethodPost && r.URL.Query().Get("rewriteToken") != "half" {
			fmt.Fprint(w, `{"done":false,"rewriteToken":"half"}`)
		} else {
			next.ServeHTTP(w, r)
		}
	})
	must(t, s.Copy(t.Context(), "a", "b"))
	storetest.WantContent(t, s, "b", sample)
}
