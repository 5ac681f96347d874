// Package testserver installs the servers that tests run against, and runs them on loopback.
package testserver

import (
	"bytes"
	"fmt"
	"io"
	"net"
	"os/exec"
	"sync"
	"syscall"
	"time"
)

const (
	// AnyPort is the address to listen on.
	AnyPort       = "127.0.0.1:0"
	startTimeout  = time.Minute
	startAttempts = 3
)

// untilStdinCloses runs its arguments, and kills its own process group when
// standard input ends. That happens however the parent dies, on any Unix.
const untilStdinCloses = `exec 3<&0; (read _ <&3; kill -KILL 0) >/dev/null 2>&1 & exec "$@"`

// Program says how to run a server.
type Program struct {
	Command func(host, port string) []string
	// Env is all of its environment.
	Env []string
	// Ready must not take another server on the same port for this one.
	Ready func(addr, output string) bool
}

// Process is a running server. It dies with this process.
type Process struct {
	Addr   string
	stdin  io.Closer
	exited chan struct{}
	output transcript
}

// Start returns once the server is ready.
func (program Program) Start() (*Process, error) {
	// Another process may take the free port before the server does.
	for attempt := 1; ; attempt++ {
		p, err := program.launch()
		if err == nil || attempt == startAttempts {
			return p, err
		}
	}
}

func (program Program) launch() (*Process, error) {
	listener, err := net.Listen("tcp", AnyPort)
	if err != nil {
		return nil, err
	}
	p := &Process{Addr: listener.Addr().String(), exited: make(chan struct{})}
	_ = listener.Close()
	host, port, _ := net.SplitHostPort(p.Addr)
	command := program.Command(host, port)
	cmd := exec.Command("/bin/sh", append([]string{"-c", untilStdinCloses, "sh"}, command...)...)
	cmd.Env = append([]string{"AWS_EC2_METADATA_DISABLED=true"}, program.Env...)
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	cmd.Stdout, cmd.Stderr = &p.output, &p.output
	if p.stdin, err = cmd.StdinPipe(); err != nil {
		return nil, err
	}
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	go func() {
		_ = cmd.Wait() // it only ever ends by being killed, or with a message
		close(p.exited)
	}()
	if !p.await(program.Ready) {
		p.Close()
		return nil, fmt.Errorf("%q did not start: %s", command, &p.output)
	}
	return p, nil
}

func (p *Process) await(ready func(addr, output string) bool) bool {
	for deadline := time.After(startTimeout); !ready(p.Addr, p.output.String()); {
		select {
		case <-p.exited:
			return false
		case <-deadline:
			return false
		case <-time.After(10 * time.Millisecond):
		}
	}
	return true
}

// Close kills the server and waits for it to end.
func (p *Process) Close() {
	_ = p.stdin.Close() // already closed if the server has died
	<-p.exited
}

// transcript keeps the start of what a server prints.
type transcript struct {
	mu   sync.Mutex
	text bytes.Buffer
}

func (t *transcript) Write(p []byte) (int, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.text.Len() < 64<<10 {
		t.text.Write(p)
	}
	return len(p), nil
}

func (t *transcript) String() string {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.text.String()
}
