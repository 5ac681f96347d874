// Package cloudtest runs fake-gcs-server and Azurite on loopback, with static credentials.
package cloudtest

import (
	"crypto/rand"
	"fmt"
	"io"
	"log"
	"maps"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"
	"testing"
)

// Cloud is a running emulator.
type Cloud interface {
	// Env returns the settings, as KEY=VALUE, that lead a client to it, and to no account of the developer's.
	Env() []string
	// NewBucket returns the address of an empty bucket.
	NewBucket() (string, error)
	Close()
}

// Meddler sees a request first. It may answer it, or pass it on to next.
type Meddler func(w http.ResponseWriter, r *http.Request, next http.Handler)

// Front starts a proxy to an endpoint for the length of a test, and returns the endpoint through it.
func Front(t *testing.T, endpoint string, meddle Meddler) string {
	target, _ := url.Parse(endpoint)
	next := proxyTo(target.Host)
	front := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { meddle(w, r, next) }))
	t.Cleanup(front.Close)
	return front.URL + target.Path
}

func proxyTo(host string) *httputil.ReverseProxy {
	return &httputil.ReverseProxy{
		Rewrite:   func(r *httputil.ProxyRequest) { r.Out.URL.Scheme, r.Out.URL.Host = "http", host },
		Transport: &http.Transport{MaxIdleConnsPerHost: 32, DisableCompression: true},
		ErrorLog:  log.New(io.Discard, "", 0),
	}
}

// LoseReply has a request acted on, and then hangs up.
func LoseReply(r *http.Request, next http.Handler) {
	next.ServeHTTP(httptest.NewRecorder(), r)
	panic(http.ErrAbortHandler)
}

// CutReply hangs up after so many bytes of a reply's body.
func CutReply(w http.ResponseWriter, r *http.Request, next http.Handler, after int) {
	whole := httptest.NewRecorder()
	next.ServeHTTP(whole, r)
	maps.Copy(w.Header(), whole.Header())
	w.WriteHeader(whole.Code)
	_, _ = w.Write(whole.Body.Next(after))
	_ = http.NewResponseController(w).Flush()
	panic(http.ErrAbortHandler)
}

func newName() string { return "bucket-" + strings.ToLower(rand.Text()[:10]) }

func says(phrase string) func(addr, output string) bool {
	return func(_, output string) bool { return strings.Contains(output, phrase) }
}

// create makes a request that must succeed.
func create(client *http.Client, method, address, body string) error {
	request, err := http.NewRequest(method, address, strings.NewReader(body))
	if err != nil {
		return err
	}
	reply, err := client.Do(request)
	if err != nil {
		return err
	}
	defer reply.Body.Close()
	if text, _ := io.ReadAll(reply.Body); reply.StatusCode/100 != 2 {
		return fmt.Errorf("%s %s: %s: %s", method, request.URL.Path, reply.Status, text)
	}
	return nil
}
