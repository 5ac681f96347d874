package s3store

import (
	"bytes"
	"errors"
	"log"
	"net/http"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/cairn-workspaces/cairn/internal/store"
	"github.com/cairn-workspaces/cairn/internal/store/s3test"
	"github.com/cairn-workspaces/cairn/internal/store/storetest"
)

var (
	server *s3test.Server
	sample = storetest.Bytes(300_000)
	// eager retries without the default's pauses.
	eager = store.Policy{Attempts: 3, Delay: time.Millisecond}
)

func TestMain(m *testing.M) {
	dir, err := os.MkdirTemp("", "s3store")
	if err == nil {
		server, err = s3test.Start(dir)
	}
	if err != nil {
		log.Fatal(err)
	}
	m.Run()
	server.Close()
	_ = os.RemoveAll(dir)
}

func open(t *testing.T, env []string, address string) *Store {
	t.Helper()
	s3test.Setenv(t, env)
	s, err := New(t.Context(), address)
	if err != nil {
		t.Fatal(err)
	}
	return s
}

func newBucket(t *testing.T) string {
	t.Helper()
	bucket, err := server.NewBucket()
	if err != nil {
		t.Fatal(err)
	}
	return "s3://" + bucket
}

// behindProxy returns a store that holds sample as "a".
func behindProxy(t *testing.T, hook s3test.Hook) (*Store, *s3test.Proxy) {
	t.Helper()
	proxy, err := server.NewProxy(s3test.Link{})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(proxy.Close)
	s := open(t, proxy.Env(), newBucket(t))
	if err := s.Create(t.Context(), "a", sample); err != nil {
		t.Fatal(err)
	}
	proxy.Reset(hook)
	return s, proxy
}

func always(fault s3test.Fault) s3test.Hook {
	return func(s3test.Request) s3test.Fault { return fault }
}

func once(fault s3test.Fault) s3test.Hook {
	return func(req s3test.Request) s3test.Fault {
		if req.Ordinal == 1 {
			return fault
		}
		return s3test.Fault{}
	}
}

func TestConformance(t *testing.T) {
	storetest.Suite{
		New:     func(t *testing.T) store.Store { return open(t, server.Env(), newBucket(t)+"/some/prefix") },
		Missing: func(t *testing.T) store.Store { return open(t, server.Env(), "s3://no-such-bucket") },
	}.Run(t)
}

func TestPrefixesAreApart(t *testing.T) {
	bucket := newBucket(t)
	for _, prefix := range []string{"/p", "/p2/"} {
		if err := open(t, server.Env(), bucket+prefix).Create(t.Context(), "ws/a", nil); err != nil {
			t.Fatal(err)
		}
	}
	for prefix, want := range map[string]string{"": "p p2", "/": "p p2", "/p": "ws", "/p/ws": ""} {
		if roots, err := open(t, server.Env(), bucket+prefix).Roots(t.Context()); err != nil || strings.Join(roots, " ") != want {
			t.Errorf("under %q: got %q, %v; want %q", prefix, roots, err, want)
		}
	}
}

func TestSettings(t *testing.T) {
	s := open(t, append(server.Env(), "AWS_REGION=", "AWS_DEFAULT_REGION="), newBucket(t))
	if err := s.Create(t.Context(), "a", nil); err != nil || s.Endpoint() != server.URL() {
		t.Errorf("with no region: %v, endpoint %q", err, s.Endpoint())
	}
	for _, address := range []string{"", "bucket", "s3://", "s3:///p", "s3://host:9000/b", "s3://b//p", "s3://b/../p"} {
		if _, err := New(t.Context(), address); err == nil || !strings.Contains(err.Error(), "s3://bucket/prefix") {
			t.Errorf("New(%q): %v", address, err)
		}
	}
	t.Setenv("AWS_ENDPOINT_URL", "127.0.0.1")
	if _, err := New(t.Context(), "s3://b"); err == nil || !strings.Contains(err.Error(), "AWS_ENDPOINT_URL") {
		t.Errorf("an endpoint with no scheme: %v", err)
	}
}

func TestWrongSettingsAreExplained(t *testing.T) {
	for setting, want := range map[string]string{
		"AWS_REGION=eu-west-3":        "set AWS_REGION=" + s3test.Region,
		"AWS_SECRET_ACCESS_KEY=wrong": "access denied (403 SignatureDoesNotMatch",
		"AWS_ACCESS_KEY_ID=unknown":   "access denied (",
	} {
		_, err := open(t, append(server.Env(), setting), newBucket(t)).Open(t.Context(), "a", store.Range{})
		if err == nil || store.Transient(err) || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", setting, err, want)
		}
	}
}

func TestOneRequestPerCallOnOneConnection(t *testing.T) {
	s, proxy := behindProxy(t, nil)
	createErr := s.Create(t.Context(), "b", storetest.Bytes(4<<20))
	_, readErr := store.Get(t.Context(), s, "a", store.Range{Offset: 5, Length: 100_000})
	_, listErr := s.List(t.Context(), "", "", 1)
	if got := proxy.Traffic(); errors.Join(createErr, readErr, listErr) != nil || got.Requests != 3 || got.Connections != 0 {
		t.Errorf("%v, %v, %v; traffic %+v", createErr, readErr, listErr, got)
	}
}

func TestRefusals(t *testing.T) {
	s, proxy := behindProxy(t, nil)
	for _, test := range []struct {
		fault     s3test.Fault
		is        error
		transient bool
	}{
		{s3test.Fault{Status: 500, Code: "InternalError"}, nil, true},
		{s3test.Fault{Status: 502}, nil, true},
		{s3test.Fault{Status: 503, Code: "SlowDown"}, store.ErrThrottled, true},
		{s3test.Fault{Status: 429}, store.ErrThrottled, true},
		{s3test.Fault{Status: 409, Code: "ConditionalRequestConflict"}, nil, true},
		{s3test.Fault{Status: 400, Code: "RequestTimeout"}, nil, true},
		{s3test.Fault{Status: 400, Code: "ExpiredToken"}, store.ErrDenied, false},
		{s3test.Fault{Status: 403}, store.ErrDenied, false},
		{s3test.Fault{Status: 404}, nil, false},
		{s3test.Fault{Status: 404, Code: "NoSuchBucket"}, store.ErrNoStore, false},
	} {
		proxy.Reset(always(test.fault))
		_, readErr := s.Open(t.Context(), "a", store.Range{})
		_, listErr := s.List(t.Context(), "a", "", 0)
		for _, err := range []error{readErr, listErr, s.Create(t.Context(), "a", nil), s.Delete(t.Context(), "a")} {
			if err == nil || errors.Is(err, store.ErrNotFound) || errors.Is(err, store.ErrExists) ||
				test.is != nil && !errors.Is(err, test.is) || store.Transient(err) != test.transient ||
				!strings.Contains(err.Error(), s.bucket+"/a: ") || strings.Contains(err.Error(), "RequestID") {
				t.Errorf("%+v: got %v", test.fault, err)
			}
		}
		if got := proxy.Traffic().Requests; got != 4 {
			t.Errorf("%+v: %d requests for 4 calls", test.fault, got)
		}
	}
}

func TestUnsafeStoresFailTheProbe(t *testing.T) {
	for _, fault := range []s3test.Fault{
		{StripHeader: "If-None-Match"},
		{Status: http.StatusNotImplemented, Code: "NotImplemented"},
	} {
		s, _ := behindProxy(t, always(fault))
		if err := store.Probe(t.Context(), s, "probe"); !errors.Is(err, store.ErrUnsafe) {
			t.Errorf("%+v: got %v", fault, err)
		}
	}
}

func TestIgnoredRangeYieldsTheRightBytes(t *testing.T) {
	s, _ := behindProxy(t, always(s3test.Fault{StripHeader: "Range"}))
	for part, want := range map[store.Range][]byte{
		{Length: 10}:               sample[:10],
		{Offset: 7, Length: 10}:    sample[7:17],
		{Offset: 200_000}:          sample[200_000:],
		{Offset: 1, Length: 1e+06}: nil,
	} {
		if got, err := store.Get(t.Context(), s, "a", part); !bytes.Equal(got, want) || errors.Is(err, store.ErrShort) != (want == nil) {
			t.Errorf("%+v: got %d bytes, %v", part, len(got), err)
		}
	}
}

func TestLostReply(t *testing.T) {
	s, _ := behindProxy(t, once(s3test.Fault{DropReply: true}))
	if err := store.WithRetry(s, eager).Create(t.Context(), "b", sample); !errors.Is(err, store.ErrExists) {
		t.Errorf("got %v, want ErrExists", err)
	}
}

func TestCutBodyResumes(t *testing.T) {
	s, proxy := behindProxy(t, always(s3test.Fault{CutAfter: 50_000}))
	if _, err := store.Get(t.Context(), s, "a", store.Range{}); !store.Transient(err) {
		t.Errorf("with no retries: %v", err)
	}
	proxy.Reset(always(s3test.Fault{CutAfter: 50_000}))
	got, err := store.Get(t.Context(), store.WithRetry(s, eager), "a", store.Range{})
	if fetched := proxy.Traffic().BytesDown; err != nil || !bytes.Equal(got, sample) || fetched > int64(len(sample))+10_000 {
		t.Errorf("got %d bytes and %v, having fetched %d", len(got), err, fetched)
	}
}

func TestStallsAreCutOff(t *testing.T) {
	for _, fault := range []s3test.Fault{{Stall: true}, {Stall: true, DropReply: true}, {Stall: true, CutAfter: 10}} {
		inner, _ := behindProxy(t, always(fault))
		s := store.WithRetry(inner, store.Policy{Stall: 100 * time.Millisecond})
		_, readErr := store.Get(t.Context(), s, "a", store.Range{})
		_, listErr := s.List(t.Context(), "", "", 0)
		errs := []error{readErr, listErr}
		if fault.CutAfter == 0 {
			errs = append(errs, s.Create(t.Context(), "b", storetest.Bytes(16<<20)))
		}
		for _, err := range errs {
			if !errors.Is(err, store.ErrStalled) || !strings.Contains(err.Error(), "s3://") {
				t.Errorf("%+v: got %v", fault, err)
			}
		}
	}
}

func TestDeadEndpoint(t *testing.T) {
	s, proxy := behindProxy(t, nil)
	proxy.Close()
	if err := s.Create(t.Context(), "b", nil); !store.Transient(err) || !strings.Contains(err.Error(), "the connection to "+proxy.URL()+" failed") {
		t.Errorf("got %v", err)
	}
}

func TestLinks(t *testing.T) {
	storetest.Links(t, open(t, server.Env(), newBucket(t)+"/p"), http.DefaultClient)
}
