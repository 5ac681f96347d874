package main

import (
	"bufio"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/cookiejar"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/cairn-workspaces/cairn/internal/access"
)

const (
	serverSecret = "a secret for the benchmark alone"
	project      = "/api/projects/bench"
)

// service is a command of Cairn's that stays running, and answers HTTP.
type service struct {
	cmd        *exec.Cmd
	url, token string
	client     http.Client
}

// startService returns once the log has said a message.
func (m *machine) startService(ctx context.Context, until string, args ...string) (*service, error) {
	s := &service{cmd: exec.CommandContext(ctx, m.setup.cairn, append(args, "--listen", "0", "--log-format", "json")...)}
	s.cmd.Env = append(m.env(), "CAIRN_SECRET="+serverSecret)
	logs, err := s.cmd.StderrPipe()
	if err == nil {
		err = s.cmd.Start()
	}
	if err != nil {
		return nil, err
	}
	lines := bufio.NewScanner(logs)
	for lines.Scan() {
		var line struct{ Msg, Address string }
		if json.Unmarshal(lines.Bytes(), &line) != nil {
			break
		}
		if line.Msg == "listening" {
			s.url = "http://" + line.Address
		}
		if line.Msg == until {
			go func() { _, _ = io.Copy(io.Discard, logs) }()
			return s, nil
		}
	}
	s.kill()
	return nil, fmt.Errorf("cairn %s did not start: %s", strings.Join(args, " "), lines.Bytes())
}

// startServer serves the machine's bucket. An empty db is a new SQLite file.
func (m *machine) startServer(ctx context.Context, db string) (*service, error) {
	dir, err := os.MkdirTemp(m.state, "server-")
	if err != nil {
		return nil, err
	}
	if db == "" {
		db = filepath.Join(dir, "catalog.db")
	}
	s, err := m.startService(ctx, "listening", "serve", "--db", db, "--cache-dir", dir, "--rate", "1000000")
	if err == nil {
		s.token = newToken(access.Admin, access.All)
	}
	return s, err
}

func newToken(scope access.Scope, workspace string) string {
	authority, _ := access.NewAuthority(serverSecret, "") // all of these are valid
	grant, _ := access.NewGrant("bench", scope, workspace, 24*time.Hour)
	return authority.Sign(grant)
}

func (s *service) kill() {
	_ = s.cmd.Process.Kill()
	_ = s.cmd.Wait() // it was killed
}

func (s *service) call(ctx context.Context, method, path string) ([]byte, error) {
	request, err := http.NewRequestWithContext(ctx, method, s.url+path, nil)
	if err != nil {
		return nil, err
	}
	request.Header.Set("Authorization", "Bearer "+s.token)
	response, err := s.client.Do(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if err == nil && response.StatusCode != http.StatusOK {
		err = fmt.Errorf("%s: %s: %s", path, response.Status, body)
	}
	return body, err
}

// signIn lets later calls get Studio's pages.
func (s *service) signIn() error {
	s.client.Jar, _ = cookiejar.New(nil) // it fails for no options
	response, err := s.client.PostForm(s.url+"/sign-in", url.Values{"token": {s.token}})
	if err != nil {
		return err
	}
	return response.Body.Close()
}

// timeGets times some requests, one after the other.
func (s *service) timeGets(ctx context.Context, paths ...string) (time.Duration, error) {
	start := time.Now()
	for _, path := range paths {
		if _, err := s.call(ctx, http.MethodGet, path); err != nil {
			return 0, err
		}
	}
	return time.Since(start), nil
}

// peak returns the most memory that it has had resident.
func (s *service) peak() (byteSize, error) {
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", s.cmd.Process.Pid))
	_, rest, found := strings.Cut(string(status), "VmHWM:")
	if !found {
		return 0, fmt.Errorf("the system does not say how much memory a process has had: %w", err)
	}
	kibibytes, err := strconv.Atoi(strings.Fields(rest)[0])
	return byteSize(kibibytes) << 10, err
}

// longHistory returns a machine whose workspace has -checkpoints checkpoints, and no pod.
func (l *lab) longHistory(ctx context.Context) (*machine, error) {
	m, err := l.copiedMachine(ctx, cairn, l.endpoint(loopback))
	if err != nil {
		return nil, err
	}
	p, err := m.startPod(ctx)
	if err != nil {
		return nil, err
	}
	defer p.kill()
	for n := 1; n < l.checkpoints && err == nil; n++ {
		if _, err = m.editor.edit(m.dir); err == nil {
			_, err = p.flush(ctx)
		}
	}
	return m, err
}
