// Package s3test runs a real S3 server on loopback, for tests and benchmarks,
// and a proxy that makes it distant, counts its traffic and injects faults.
//
// The server is versitygw, at the version that the tools module pins. It is
// built into .tools on first use.
package s3test

import (
	"bytes"
	"context"
	"crypto/rand"
	"fmt"
	"io"
	"net"
	"net/http"
	"os/exec"
	"strings"
	"syscall"
	"time"
)

const (
	anyLoopbackPort = "127.0.0.1:0"
	startTimeout    = time.Minute
	startAttempts   = 3
)

// untilStdinCloses runs its arguments, and kills its own process group when
// standard input ends. That happens however the parent dies, on any Unix.
const untilStdinCloses = `exec 3<&0; (read _ <&3; kill -KILL 0) >/dev/null 2>&1 & exec "$@"`

// Server is a running S3 server.
type Server struct {
	addr   string
	stdin  io.Closer
	exited chan struct{}
}

// Start runs a server that keeps its buckets in dir, an existing directory on a
// filesystem with extended attributes. The server dies with this process.
func Start(dir string) (*Server, error) {
	binary, err := gatewayBinary()
	if err != nil {
		return nil, err
	}
	// Another process may take the free port before the server does.
	for attempt := 1; ; attempt++ {
		s, err := launch(binary, dir)
		if err == nil || attempt == startAttempts {
			return s, err
		}
	}
}

func launch(binary, dir string) (*Server, error) {
	addr, err := freeAddress()
	if err != nil {
		return nil, err
	}
	health := "/health-" + rand.Text() // so that no other server can answer for this one
	cmd := exec.Command("/bin/sh", "-c", untilStdinCloses, "sh", binary,
		"--port", addr, "--access", AccessKey, "--secret", SecretKey, "--region", Region,
		"--health", health, "--keep-alive", "--quiet", "posix", dir)
	cmd.Env = []string{"AWS_EC2_METADATA_DISABLED=true"}
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	var output bytes.Buffer
	cmd.Stdout, cmd.Stderr = &output, &output
	stdin, err := cmd.StdinPipe()
	if err != nil {
		return nil, err
	}
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	s := &Server{addr: addr, stdin: stdin, exited: make(chan struct{})}
	go func() {
		_ = cmd.Wait() // it only ever ends by being killed, or with a message
		close(s.exited)
	}()
	if !s.awaitHealth(health) {
		s.Close()
		return nil, fmt.Errorf("versitygw did not start in %s: %s", dir, output.Bytes())
	}
	return s, nil
}

func freeAddress() (string, error) {
	listener, err := net.Listen("tcp", anyLoopbackPort)
	if err != nil {
		return "", err
	}
	return listener.Addr().String(), listener.Close()
}

func (s *Server) awaitHealth(path string) bool {
	for deadline := time.Now().Add(startTimeout); time.Now().Before(deadline); {
		if s.request(http.MethodGet, path) == nil {
			return true
		}
		select {
		case <-s.exited:
			return false
		case <-time.After(10 * time.Millisecond):
		}
	}
	return false
}

// request sends a signed request with no body, and expects 200.
func (s *Server) request(method, path string) error {
	ctx, cancel := context.WithTimeout(context.Background(), startTimeout)
	defer cancel()
	req, err := http.NewRequestWithContext(ctx, method, s.URL()+path, nil)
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
func (s *Server) URL() string { return "http://" + s.addr }

// Env returns the AWS_* settings, as KEY=VALUE, that point a client at the server.
func (s *Server) Env() []string { return Env(s.URL()) }

// NewBucket creates an empty bucket and returns its name.
func (s *Server) NewBucket() (string, error) {
	name := "bucket-" + strings.ToLower(rand.Text()[:10])
	return name, s.request(http.MethodPut, "/"+name)
}

// Close kills the server and waits for it to end.
func (s *Server) Close() {
	_ = s.stdin.Close() // already closed if the server has died
	<-s.exited
}
