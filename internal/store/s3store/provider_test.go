package s3store

import (
	"context"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/s3"

	"github.com/cairn-workspaces/cairn/internal/store"
	"github.com/cairn-workspaces/cairn/internal/store/bucket"
	"github.com/cairn-workspaces/cairn/internal/store/s3test"
	"github.com/cairn-workspaces/cairn/internal/store/storetest"
)

// These tests imitate providers and middleboxes that differ from the real test server.

func imitate(t *testing.T, handler http.HandlerFunc) *Store {
	t.Helper()
	provider := httptest.NewServer(handler)
	t.Cleanup(provider.Close)
	return open(t, s3test.Env(provider.URL), "s3://bucket")
}

// withClient changes the options of s's client.
func withClient(s *Store, change func(*s3.Options)) { s.client = s3.New(s.client.Options(), change) }

func TestUploadIsPlain(t *testing.T) {
	s := imitate(t, func(w http.ResponseWriter, r *http.Request) {
		for name, want := range map[string]string{
			"If-None-Match": "*", "X-Amz-Content-Sha256": "UNSIGNED-PAYLOAD", "Accept-Encoding": "identity",
			"Expect": "", "Content-Encoding": "", "X-Amz-Trailer": "", "Content-Md5": "",
		} {
			if got := r.Header.Get(name); got != want {
				t.Errorf("%s is %q, want %q", name, got, want)
			}
		}
		_, _ = io.Copy(io.Discard, r.Body)
		w.Header().Set("ETag", `"x"`)
	})
	if err := s.Create(t.Context(), "a", storetest.Bytes(4<<20)); err != nil {
		t.Error(err)
	}
}

func TestRefusedCRC32FallsBackToMD5(t *testing.T) {
	for _, status := range []int{http.StatusNotImplemented, http.StatusBadRequest} {
		var hadMD5 []bool
		s := imitate(t, func(w http.ResponseWriter, r *http.Request) {
			hadMD5 = append(hadMD5, r.Header.Get("Content-MD5") != "")
			w.Header().Set("ETag", `"x"`)
			if r.Header.Get("X-Amz-Checksum-Crc32") != "" {
				w.WriteHeader(status)
				fmt.Fprint(w, "<Error><Code>Refused</Code><Message>Unsupported header x-amz-checksum-crc32</Message></Error>")
			}
		})
		err := errors.Join(s.Create(t.Context(), "a", []byte("x")), s.Create(t.Context(), "b", []byte("x")))
		if err != nil || !slices.Equal(hadMD5, []bool{false, true, true}) {
			t.Errorf("status %d: %v; requests with MD5: %v", status, err, hadMD5)
		}
	}
}

// damaging replaces each request's body with as many other bytes.
type damaging struct{ s3.HTTPClient }

func (d damaging) Do(req *http.Request) (*http.Response, error) {
	if req.Method == http.MethodPut {
		req.Body = io.NopCloser(strings.NewReader(strings.Repeat("?", int(req.ContentLength))))
	}
	return d.HTTPClient.Do(req)
}

func TestDamagedUploadIsRejected(t *testing.T) {
	for _, setting := range []string{"when_supported", "when_required"} {
		s := open(t, append(server.Env(), "AWS_REQUEST_CHECKSUM_CALCULATION="+setting), newBucket(t))
		if err := s.Create(t.Context(), "intact", sample); err != nil {
			t.Error(err)
		}
		withClient(s, func(o *s3.Options) { o.HTTPClient = damaging{o.HTTPClient} })
		if err := s.Create(t.Context(), "a", sample); !store.Transient(err) || !strings.Contains(err.Error(), "intact") {
			t.Errorf("%s: got %v", setting, err)
		}
		if _, err := s.Open(t.Context(), "a", store.Range{}); !errors.Is(err, store.ErrNotFound) {
			t.Errorf("%s: reading back gave %v", setting, err)
		}
	}
}

func TestWebServerIsNoStore(t *testing.T) {
	for _, page := range []string{"", "<html><body>Please log in</body></html>", "<broken"} {
		s := imitate(t, func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, page) })
		_, listErr := s.List(t.Context(), "ws/log", "", 0)
		if createErr := s.Create(t.Context(), "a", nil); !errors.Is(listErr, errNotS3) || !errors.Is(createErr, errNotS3) {
			t.Errorf("%q: list gave %v, create %v", page, listErr, createErr)
		}
	}
}

func TestUnorderedListingIsRefused(t *testing.T) {
	s := imitate(t, func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprint(w, "<ListBucketResult><Name>bucket</Name><Contents><Key>b</Key></Contents><Contents><Key>a</Key></Contents></ListBucketResult>")
	})
	if _, err := s.List(t.Context(), "", "", 0); !errors.Is(err, bucket.ErrUnordered) {
		t.Errorf("got %v", err)
	}
}

func TestWrongRangeIsRefused(t *testing.T) {
	for _, given := range []string{"", "nonsense", "bytes 6-9/10", "bytes 5-6/10"} {
		s := imitate(t, func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Content-Range", given)
			w.WriteHeader(http.StatusPartialContent)
			fmt.Fprint(w, "6789")
		})
		if got, err := store.Get(t.Context(), s, "a", store.Range{Offset: 5, Length: 3}); err == nil || !strings.Contains(err.Error(), "wrong range") {
			t.Errorf("%q: got %q, %v", given, got, err)
		}
	}
}

func TestRedirectNamesTheRegion(t *testing.T) {
	s := imitate(t, func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("X-Amz-Bucket-Region", "ap-south-1")
		w.WriteHeader(http.StatusMovedPermanently)
	})
	if _, err := s.Roots(t.Context()); err == nil || store.Transient(err) || !strings.Contains(err.Error(), "set AWS_REGION=ap-south-1") {
		t.Errorf("got %v", err)
	}
}

func TestFailedCredentialsAreDenied(t *testing.T) {
	s := open(t, server.Env(), newBucket(t))
	withClient(s, func(o *s3.Options) {
		o.Credentials = explainedCredentials{aws.CredentialsProviderFunc(func(context.Context) (aws.Credentials, error) {
			return aws.Credentials{}, errors.New("none found")
		})}
	})
	if _, err := s.Roots(t.Context()); !errors.Is(err, store.ErrDenied) || !strings.Contains(err.Error(), "(none found); set AWS_ACCESS_KEY_ID") {
		t.Errorf("got %v", err)
	}
}

func TestPrivateAuthorityOverHTTP1(t *testing.T) {
	provider := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { fmt.Fprint(w, r.Proto) }))
	provider.EnableHTTP2 = true
	provider.Config.ErrorLog = log.New(io.Discard, "", 0)
	provider.StartTLS()
	defer provider.Close()

	_, err := open(t, s3test.Env(provider.URL), "s3://bucket").Roots(t.Context())
	if err == nil || store.Transient(err) || !strings.Contains(err.Error(), "AWS_CA_BUNDLE") {
		t.Errorf("with no bundle: %v", err)
	}
	bundle := filepath.Join(t.TempDir(), "ca.pem")
	if err := os.WriteFile(bundle, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: provider.Certificate().Raw}), 0o600); err != nil {
		t.Fatal(err)
	}
	s := open(t, append(s3test.Env(provider.URL), "AWS_CA_BUNDLE="+bundle), "s3://bucket")
	if got, err := store.Get(t.Context(), s, "a", store.Range{}); err != nil || string(got) != "HTTP/1.1" {
		t.Errorf("with the bundle: %q, %v", got, err)
	}
}
