package httpstore_test

import (
	"errors"
	"io"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/cairn-workspaces/cairn/internal/access"
	"github.com/cairn-workspaces/cairn/internal/store"
	"github.com/cairn-workspaces/cairn/internal/store/cloudtest"
	"github.com/cairn-workspaces/cairn/internal/store/s3test"
	"github.com/cairn-workspaces/cairn/internal/store/storetest"
)

func TestLinksOfOtherClouds(t *testing.T) {
	google, azure := got(cloudtest.StartGoogle(t.TempDir())), got(cloudtest.StartAzure())
	defer google.Close()
	defer azure.Close()
	var linked, status atomic.Int64
	count := func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		if r.Header.Get("Authorization") == "" {
			if linked.Add(1); status.Load() != 0 {
				_, _ = io.Copy(io.Discard, r.Body)
				w.WriteHeader(int(status.Load()))
				return
			}
		}
		next.ServeHTTP(w, r)
	}
	s3test.Setenv(t, append(google.EnvAt(cloudtest.Front(t, google.Endpoint, count)), cloudtest.AzureEnv(cloudtest.Front(t, azure.Endpoint, count))...))
	for _, cloud := range []cloudtest.Cloud{google, azure} {
		address := got(cloud.NewBucket())
		scheme, _, _ := strings.Cut(address, ":")
		t.Run(scheme, func(t *testing.T) {
			s, ctx, data := unretried(t, address, access.Write, "ws"), t.Context(), storetest.Bytes(300_000)
			linked.Store(0)
			if err := errors.Join(s.Create(ctx, "ws/packs/a", data), store.Put(ctx, s, "ws/archives/a", data), store.Put(ctx, s, "ws/archives/a", data[1:])); err != nil {
				t.Fatal(err)
			}
			storetest.WantFailure(t, s.Create(ctx, "ws/packs/a", data[1:]), store.ErrExists)
			storetest.WantContent(t, s, "ws/packs/a", data)
			storetest.WantContent(t, s, "ws/archives/a", data)
			_, err := store.Get(ctx, s, "ws/packs/a", store.Range{Offset: 400_000, Length: 1})
			storetest.WantFailure(t, err, store.ErrShort)
			_, err = s.Open(ctx, "ws/packs/b", store.Range{})
			storetest.WantFailure(t, err, store.ErrNotFound)
			if linked.Load() < 8 {
				t.Errorf("only %d requests went by a link", linked.Load())
			}
			// No answer without a code is a definite one.
			for _, bare := range []int64{http.StatusForbidden, http.StatusNotFound, http.StatusConflict, http.StatusServiceUnavailable} {
				status.Store(bare)
				_, err = s.Open(ctx, "ws/packs/a", store.Range{})
				storetest.WantFailure(t, err, storetest.ErrTransient, "--no-links")
				storetest.WantFailure(t, s.Create(ctx, "ws/packs/b", data), storetest.ErrTransient, "--no-links")
			}
			status.Store(0)
		})
	}
}
