package azstore

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"log"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/cairn-workspaces/cairn/internal/store"
	"github.com/cairn-workspaces/cairn/internal/store/cloudtest"
	"github.com/cairn-workspaces/cairn/internal/store/s3test"
	"github.com/cairn-workspaces/cairn/internal/store/storetest"
	"github.com/cairn-workspaces/cairn/internal/treetest"
)

var (
	server *cloudtest.Azure
	sample = storetest.Bytes(300_000)
	// eager retries without the default's pauses.
	eager = store.Policy{Attempts: 4, Delay: time.Millisecond}
)

func TestMain(m *testing.M) {
	var err error
	if server, err = cloudtest.StartAzure(); err != nil {
		log.Fatal(err)
	}
	m.Run()
	server.Close()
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

func newContainer(t *testing.T) string {
	t.Helper()
	address, err := server.NewBucket()
	must(t, err)
	return address
}

// behind returns a store that holds sample as "a", with a meddler in front of it.
func behind(t *testing.T, meddle cloudtest.Meddler) *Store {
	t.Helper()
	address := newContainer(t)
	must(t, open(t, address).Create(t.Context(), "a", sample))
	return open(t, address, cloudtest.AzureEnv(cloudtest.Front(t, server.Endpoint, meddle))...)
}

func refuse(w http.ResponseWriter, status int, code string) {
	w.Header().Set("x-ms-error-code", code)
	w.WriteHeader(status)
	fmt.Fprintf(w, "\ufeff<?xml version=\"1.0\" encoding=\"utf-8\"?><Error><Code>%s</Code><Message>In Azure's words.\nRequestId:1</Message></Error>", code)
}

func TestConformance(t *testing.T) {
	storetest.Suite{
		New:     func(t *testing.T) store.Store { return open(t, newContainer(t)+"/some/prefix") },
		Missing: func(t *testing.T) store.Store { return open(t, "az://no-such-container") },
	}.Run(t)
}

func TestMissingContainer(t *testing.T) {
	for _, err := range storetest.EveryCall(t, open(t, "az://no-such-container")) {
		storetest.WantFailure(t, err, store.ErrNoStore, `no container "no-such-container"`)
	}
}

func TestWebServerIsNoStore(t *testing.T) {
	for _, page := range []string{"", "<html><body>Please log in</body></html>"} {
		for _, status := range []int{http.StatusOK, http.StatusFound, http.StatusNotFound, http.StatusPreconditionFailed} {
			s := behind(t, func(w http.ResponseWriter, _ *http.Request, _ http.Handler) {
				w.WriteHeader(status)
				fmt.Fprint(w, page)
			})
			for _, err := range storetest.EveryCall(t, s) {
				storetest.WantFailure(t, err, map[bool]error{true: errNotAzure, false: storetest.ErrLasting}[status == http.StatusOK])
			}
		}
	}
}

func TestRefusals(t *testing.T) {
	for _, c := range []struct {
		status     int
		code, want string
		kind       error
	}{
		{403, "AuthorizationPermissionMismatch", "Storage Blob Data Contributor", store.ErrDenied},
		{403, "AuthorizationFailure", "firewall", store.ErrDenied},
		{503, "ServerBusy", "try again", store.ErrThrottled},
		{500, "OperationTimedOut", "try again", storetest.ErrTransient},
		{409, "BlobArchived", "archive tier", storetest.ErrLasting},
		{404, "ResourceNotFound", "AZURE_STORAGE_", storetest.ErrLasting},
	} {
		s := behind(t, func(w http.ResponseWriter, _ *http.Request, _ http.Handler) { refuse(w, c.status, c.code) })
		for _, err := range storetest.EveryCall(t, s) {
			storetest.WantFailure(t, err, c.kind, "az://bucket-", c.code+": In Azure's words", c.want)
		}
	}
}

func TestEveryAnswerToATakenName(t *testing.T) {
	for code, status := range map[string]int{"BlobAlreadyExists": 409, "ConditionNotMet": 412, "UnauthorizedBlobOverwrite": 403, "BlobImmutableDueToPolicy": 409} {
		s := behind(t, func(w http.ResponseWriter, _ *http.Request, _ http.Handler) { refuse(w, status, code) })
		storetest.WantFailure(t, s.Create(t.Context(), "a", nil), store.ErrExists)
	}
}

func TestDamagedUploadIsRejected(t *testing.T) {
	s := behind(t, func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		r.Body = io.NopCloser(bytes.NewReader(make([]byte, r.ContentLength)))
		next.ServeHTTP(w, r)
	})
	for _, err := range []error{s.Create(t.Context(), "b", sample), s.Upload("b").Send(t.Context(), store.Part{Number: 1, Data: sample})} {
		if err == nil { // Azurite has a code of its own for it
			t.Error("a damaged upload was taken")
		}
	}
	s = behind(t, func(w http.ResponseWriter, _ *http.Request, _ http.Handler) { refuse(w, 400, "Md5Mismatch") })
	storetest.WantFailure(t, s.Create(t.Context(), "b", nil), storetest.ErrTransient, "did not arrive intact")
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

func TestUploadSurvivesLostRepliesAndARival(t *testing.T) {
	var requests atomic.Int64
	s := store.WithRetry(behind(t, func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		if n := requests.Add(1); n == 1 || n == 6 { // of a block, and of the list
			cloudtest.LoseReply(r, next)
		}
		next.ServeHTTP(w, r)
	}), eager)
	first, last := store.Part{Number: 1, Data: sample[:1000]}, store.Part{Number: 2, Offset: 1000, Data: sample[1000:]}
	one, rival, whole := s.Upload("b"), s.Upload("b"), s.Upload("c")
	ctx := t.Context()
	must(t, errors.Join(one.Send(ctx, first), rival.Send(ctx, first), whole.Send(ctx, first), one.Finish(ctx, last), rival.Finish(ctx, last)))
	must(t, whole.Finish(ctx, store.Part{Number: 2, Offset: 1000}))
	storetest.WantContent(t, s, "b", sample)
	storetest.WantContent(t, s, "c", first.Data)
}

// Azurite ignores startFrom, and has no pages that are empty, no directories and no escaped names.
func TestListingAsDocumented(t *testing.T) {
	blob := func(name, more string) string {
		return "<Blob>" + name + "<Properties><Content-Length>1</Content-Length>" + more + "</Properties></Blob>"
	}
	pages := map[string]string{
		"maxresults=3&prefix=log%2F&restype=container&startFrom=log%2F4": "<Blobs/><NextMarker>m</NextMarker>",
		"marker=m&maxresults=3&prefix=log%2F&restype=container": "<Blobs>" + blob("<Name>log/4</Name>", "") + blob("<Name>log/5%41</Name>", "") +
			blob("<Name>log/6</Name>", "<ResourceType>directory</ResourceType>") + blob(`<Name Encoded="true">log/7%EF%BF%BF</Name>`, "") + "</Blobs><NextMarker>n</NextMarker>",
	}
	s := behind(t, func(w http.ResponseWriter, r *http.Request, _ http.Handler) {
		page, expected := pages[strings.TrimPrefix(r.URL.RawQuery, "comp=list&delimiter=%2F&")]
		if !expected {
			t.Errorf("asked for %s", r.URL.RawQuery)
		}
		fmt.Fprint(w, "\ufeff<?xml version=\"1.0\" encoding=\"utf-8\"?><EnumerationResults>"+page+"</EnumerationResults>")
	})
	if got, err := s.List(t.Context(), "log", "4", 2); err != nil || !slices.Equal(got, []store.Object{{Name: "5%41", Size: 1}, {Name: "7\uffff", Size: 1}}) {
		t.Errorf("got %v, %v", got, err)
	}
}

func TestListingWithoutStartFromTakesLongStrides(t *testing.T) {
	var listings atomic.Int64
	s := behind(t, func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		if r.Method == http.MethodGet {
			listings.Add(1)
		}
		next.ServeHTTP(w, r)
	})
	for i := range 10 {
		must(t, s.Create(t.Context(), fmt.Sprint("log/", i), nil))
	}
	if got, err := s.List(t.Context(), "log", "7", 1); err != nil || len(got) != 1 || got[0].Name != "8" || listings.Load() > 2 {
		t.Errorf("got %v, %v, in %d requests", got, err, listings.Load())
	}
}

// Azurite ends every copy at once.
func TestCopyThatTakesTime(t *testing.T) {
	for name, steps := range map[string][]string{
		"is waited for":           {"PUT pending", "HEAD pending", "HEAD success"},
		"is another's":            {"PUT taken", "HEAD pending", "HEAD success"},
		"fails and is made again": {"PUT pending", "HEAD failed", "DELETE ", "PUT success"},
		"had failed before":       {"PUT taken", "HEAD aborted", "DELETE ", "PUT success"},
	} {
		var made atomic.Int64
		s := behind(t, func(w http.ResponseWriter, r *http.Request, _ http.Handler) {
			method, status, _ := strings.Cut(steps[made.Add(1)-1], " ")
			if r.Method != method || method == http.MethodDelete && r.Header.Get("If-Match") != "tag" || method == http.MethodPut && r.Header.Get("If-None-Match") != "*" {
				t.Errorf("a copy that %s: got %s with %v, want a conditional %s", name, r.Method, r.Header, method)
			}
			for header, value := range map[string]string{"x-ms-request-id": "1", "ETag": "tag", copyStatusHeader: status} {
				w.Header().Set(header, value)
			}
			if status == "taken" {
				refuse(w, http.StatusConflict, "BlobAlreadyExists")
			}
		})
		if err := store.WithRetry(s, eager).Copy(t.Context(), "a", "b"); err != nil || int(made.Load()) != len(steps) {
			t.Errorf("a copy that %s: %v, after %d requests", name, err, made.Load())
		}
	}
}

func TestUnverifiedSourceIsLookedAt(t *testing.T) {
	s := behind(t, func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		if r.Method == http.MethodPut {
			refuse(w, http.StatusNotFound, "CannotVerifyCopySource")
		} else {
			next.ServeHTTP(w, r)
		}
	})
	storetest.WantFailure(t, s.Copy(t.Context(), "gone", "b"), store.ErrNotFound)
	storetest.WantFailure(t, s.Copy(t.Context(), "a", "b"), storetest.ErrLasting)
}
