package main

import (
	"context"
	"errors"
	"net/http"
	"strconv"
	"strings"
	"syscall"
	"time"
)

// pod is `cairn run` on a machine.
type pod struct {
	*machine
	*service
}

// startPod returns once the pod is ready, and has had time to look the tree over.
func (m *machine) startPod(ctx context.Context) (*pod, error) {
	const token = "bench"
	s, err := m.startService(ctx, "ready", "-C", m.dir, "run", "--token", token)
	if err != nil {
		return nil, err
	}
	p := &pod{m, s}
	p.token = token
	if _, err := p.flush(ctx); err != nil {
		p.kill()
		return nil, err
	}
	return p, nil
}

// stop times a clean shutdown.
func (p *pod) stop() (time.Duration, error) {
	start := time.Now()
	err := errors.Join(p.cmd.Process.Signal(syscall.SIGTERM), p.cmd.Wait())
	return time.Since(start), err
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
