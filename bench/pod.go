package main

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os/exec"
	"strconv"
	"strings"
	"syscall"
	"time"
)

const podToken = "bench"

// pod is `cairn run` on a machine.
type pod struct {
	*machine
	cmd *exec.Cmd
	url string
}

// startPod returns once the pod is ready, and has had time to look the tree over.
func (m *machine) startPod(ctx context.Context) (*pod, error) {
	p := &pod{machine: m, cmd: exec.CommandContext(ctx, m.setup.cairn, "-C", m.dir, "run", "--listen", "0", "--token", podToken, "--log-format", "json")}
	p.cmd.Env = m.env()
	logs, err := p.cmd.StderrPipe()
	if err == nil {
		err = p.cmd.Start()
	}
	if err != nil {
		return nil, err
	}
	for lines := bufio.NewScanner(logs); lines.Scan(); {
		var line struct{ Msg, Address string }
		switch err := json.Unmarshal(lines.Bytes(), &line); {
		case err != nil:
			p.kill()
			return nil, fmt.Errorf("cairn run: %s", lines.Bytes())
		case line.Msg == "listening":
			p.url = "http://" + line.Address
		case line.Msg == "ready":
			go func() { _, _ = io.Copy(io.Discard, logs) }()
			_, err := p.flush(ctx)
			return p, err
		}
	}
	p.kill()
	return nil, errors.New("cairn run ended before it was ready")
}

func (p *pod) kill() {
	_ = p.cmd.Process.Kill()
	_ = p.cmd.Wait() // it was killed
}

// stop times a clean shutdown.
func (p *pod) stop() (time.Duration, error) {
	start := time.Now()
	err := errors.Join(p.cmd.Process.Signal(syscall.SIGTERM), p.cmd.Wait())
	return time.Since(start), err
}

func (p *pod) call(ctx context.Context, method, path string) ([]byte, error) {
	request, err := http.NewRequestWithContext(ctx, method, p.url+path, nil)
	if err != nil {
		return nil, err
	}
	request.Header.Set("Authorization", "Bearer "+podToken)
	response, err := http.DefaultClient.Do(request)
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

func (p *pod) flush(ctx context.Context) ([]byte, error) {
	return p.call(ctx, http.MethodPost, "/agent/git-flush")
}

// metrics returns each metric's sum over its labels.
func (p *pod) metrics(ctx context.Context) (map[string]float64, error) {
	text, err := p.call(ctx, http.MethodGet, "/metrics")
	sums := map[string]float64{}
	for line := range strings.Lines(string(text)) {
		if fields := strings.Fields(line); len(fields) == 2 {
			name, _, _ := strings.Cut(fields[0], "{")
			value, _ := strconv.ParseFloat(fields[1], 64)
			sums[name] += value
		}
	}
	return sums, err
}
