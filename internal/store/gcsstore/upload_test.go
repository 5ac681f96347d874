package gcsstore

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"

	"golang.org/x/sync/errgroup"

	"github.com/cairn-workspaces/cairn/internal/store"
	"github.com/cairn-workspaces/cairn/internal/store/cloudtest"
	"github.com/cairn-workspaces/cairn/internal/store/storetest"
)

// session is a resumable upload as Google documents it. fake-gcs-server's takes any chunk at
// any offset, and ends when it is asked how far it has come.
type session struct {
	t *testing.T
	// The request of this number meets the fault.
	failing int
	fault   string

	mu              sync.Mutex
	requests        int
	data            []byte
	done, cancelled bool
}

func (s *session) open() *Store {
	return open(s.t, "gs://bucket", server.EnvAt(cloudtest.Front(s.t, server.Endpoint, func(w http.ResponseWriter, r *http.Request, _ http.Handler) {
		body, _ := io.ReadAll(r.Body)
		s.mu.Lock()
		defer s.mu.Unlock()
		if s.requests++; s.requests != s.failing {
			s.serve(w, r, body, len(body))
			return
		}
		switch s.fault {
		case "refused":
			w.WriteHeader(http.StatusServiceUnavailable)
		case "half kept":
			s.serve(w, r, body, len(body)/2/quantum*quantum)
		case "cut":
			s.serve(httptest.NewRecorder(), r, body, len(body)/2/quantum*quantum)
			panic(http.ErrAbortHandler)
		case "reply lost":
			s.serve(httptest.NewRecorder(), r, body, len(body))
			panic(http.ErrAbortHandler)
		case "expired":
			w.WriteHeader(http.StatusGone)
		}
	}))...)
}

func (s *session) serve(w http.ResponseWriter, r *http.Request, body []byte, kept int) {
	extent, total, _ := strings.Cut(strings.TrimPrefix(r.Header.Get("Content-Range"), "bytes "), "/")
	switch {
	case r.Method == http.MethodPost:
		w.Header().Set("Location", "https://storage.invalid/upload?upload_id=1")
		return
	case r.Method == http.MethodGet:
		w.WriteHeader(http.StatusNotFound)
		return
	case r.Method == http.MethodDelete:
		s.cancelled = true
		w.WriteHeader(499)
		return
	case extent != "*" && extent != fmt.Sprintf("%d-%d", len(s.data), len(s.data)+len(body)-1), total == "*" && len(body)%quantum != 0:
		s.t.Errorf("after %d bytes came %d as %s/%s", len(s.data), len(body), extent, total)
	}
	if s.data = append(s.data, body[:kept]...); total == fmt.Sprint(len(s.data)) {
		s.done = r.Header.Get("X-Goog-Hash") == "crc32c="+encodeSum(addToSum(0, s.data))
	}
	if s.done {
		fmt.Fprintf(w, `{"name":"a","size":"%d"}`, len(s.data))
		return
	}
	if len(s.data) > 0 {
		w.Header().Set("Range", fmt.Sprint("bytes=0-", len(s.data)-1))
	}
	w.WriteHeader(statusIncomplete)
}

// sendAll sends parts of a size all at once, and then the last.
func sendAll(ctx context.Context, upload store.Upload, data []byte, size int) error {
	var sending errgroup.Group
	part := store.Part{Number: 1}
	for ; len(data) >= size; data = data[size:] {
		full := store.Part{Number: part.Number, Offset: part.Offset, Data: data[:size]}
		sending.Go(func() error { return upload.Send(ctx, full) })
		part.Number, part.Offset = part.Number+1, part.Offset+int64(size)
	}
	if err := sending.Wait(); err != nil {
		return err
	}
	part.Data = data
	return upload.Finish(ctx, part)
}

func TestUploadSurvivesAFaultInAnyRequest(t *testing.T) {
	for _, sizes := range [][2]int{{2_000_000, 600_001}, {4 * quantum, 2 * quantum}} {
		data := storetest.Bytes(sizes[0])
		for _, fault := range []string{"refused", "half kept", "cut", "reply lost"} {
			for failing, reached := 1, true; reached; failing++ {
				s := &session{t: t, failing: failing, fault: fault}
				err := sendAll(t.Context(), store.WithRetry(s.open(), eager).Upload("a"), data, sizes[1])
				if err != nil || !s.done || !bytes.Equal(s.data, data) {
					t.Fatalf("request %d %s: %v, and the store has %d bytes", failing, fault, err, len(s.data))
				}
				reached = s.requests >= failing
			}
		}
	}
}

func TestExpiredUploadFailsForGood(t *testing.T) {
	s := &session{t: t, failing: 2, fault: "expired"}
	upload := s.open().Upload("a")
	storetest.WantFailure(t, sendAll(t.Context(), upload, sample, quantum), storetest.ErrLasting, "start it again")
	if upload.Abort(t.Context()); !s.cancelled {
		t.Error("the upload was not cancelled")
	}
}

func TestUploadWithAGapIsRefused(t *testing.T) {
	upload := (&session{t: t}).open().Upload("a")
	storetest.WantFailure(t, upload.Finish(t.Context(), store.Part{Number: 2, Offset: quantum, Data: sample}), store.ErrInvalid, "never sent")
}
