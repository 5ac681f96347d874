// Package s3test runs a real S3 server on loopback, for tests and benchmarks,
// and a proxy that makes it distant, counts its traffic and injects faults.
//
// The server is versitygw, at the version that the tools module pins. It is
// built into .tools on first use.
package s3test

import (
	"context"
	"crypto/rand"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"time"

	"github.com/cairn-workspaces/cairn/internal/store/testserver"
)

// Server is a running S3 server.
type Server struct{ *testserver.Process }

// Start runs a server that keeps its buckets in dir, an existing directory on a
// filesystem with extended attributes. The server dies with this process.
func Start(dir string) (*Server, error) {
	binary, err := testserver.GoTool("github.com/versity/versitygw/cmd/versitygw")
	if err != nil {
		return nil, err
	}
	health := "/health-" + rand.Text() // so that no other server can answer for this one
	process, err := testserver.Program{
		Command: func(host, port string) []string {
			return []string{
				binary, "--port", net.JoinHostPort(host, port), "--access", AccessKey, "--secret", SecretKey, "--region", Region,
				"--health", health, "--keep-alive", "--quiet", "posix", dir,
			}
		},
		Ready: func(addr, _ string) bool { return request(http.MethodGet, "http://"+addr+health) == nil },
	}.Start()
	if err != nil {
		return nil, err
	}
	return &Server{process}, nil
}

// request sends a signed request with no body, and expects 200.
func request(method, url string) error {
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	req, err := http.NewRequestWithContext(ctx, method, url, nil)
	if err != nil {
		return err
	}
	req.Close = true
	if err := sign(req); err != nil {
		return err
	}
	resp, err := http.DefaultClient.Do(req)
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	if resp.StatusCode != http.StatusOK {
		body, _ := io.ReadAll(resp.Body)
		return fmt.Errorf("%s %s: %s: %s", method, req.URL, resp.Status, body)
	}
	return nil
}

// URL returns the server's endpoint.
func (s *Server) URL() string { return "http://" + s.Addr }

// Env returns the AWS_* settings, as KEY=VALUE, that point a client at the server.
func (s *Server) Env() []string { return Env(s.URL()) }

// NewBucket creates an empty bucket and returns its name.
func (s *Server) NewBucket() (string, error) {
	name := "bucket-" + strings.ToLower(rand.Text()[:10])
	return name, request(http.MethodPut, s.URL()+"/"+name)
}
