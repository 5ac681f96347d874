package s3test

import (
	"context"
	"maps"
	"net"
	"sync"
	"time"

	"github.com/cairn-workspaces/cairn/internal/store/testserver"
)

// Link describes the network that a Proxy imitates. The zero Link adds nothing.
type Link struct {
	Delay          time.Duration // added to each request
	BytesPerSecond int64         // for each connection and direction
}

// Request is what a Hook sees of a request.
type Request struct {
	Method  string
	Path    string // "/bucket/key", or "/bucket" for a listing
	Range   string // the header
	Ordinal int    // counts requests of all methods, from 1
	// CreateOnly is set if it has If-None-Match, and Presigned if it was made by a link.
	CreateOnly, Presigned bool
}

// Fault says what goes wrong with one request. The zero Fault lets it through.
type Fault struct {
	// Status, if not zero, is the answer, and the server never sees the request.
	// With a Code the body is an S3 error; without, it is empty.
	Status int
	Code   string
	// DropReply closes the connection once the server has acted on the request.
	DropReply bool
	// CutAfter, if not zero, closes the connection after so many bytes of the
	// reply's body.
	CutAfter int64
	// Stall goes silent and keeps the connection open: where DropReply or
	// CutAfter would close it, or else before the request is passed on.
	Stall bool
	// StripHeader hides a header, such as If-None-Match or Range, from the server.
	StripHeader string
}

// Hook picks each request's fault. It may be called concurrently, and may block.
type Hook func(Request) Fault

// Traffic is what a Proxy has seen. Bytes include HTTP headers.
type Traffic struct {
	Requests    int
	ByMethod    map[string]int
	BytesUp     int64 // from clients
	BytesDown   int64
	Connections int
	Faults      int
}

// Proxy stands between clients and a Server.
type Proxy struct {
	upstream string
	link     Link
	listener net.Listener
	ctx      context.Context // ends with Close
	cancel   context.CancelFunc
	serving  sync.WaitGroup

	mu      sync.Mutex
	hook    Hook
	traffic Traffic
}

// NewProxy starts a proxy to s on a free loopback port.
func (s *Server) NewProxy(link Link) (*Proxy, error) {
	listener, err := net.Listen("tcp", testserver.AnyPort)
	if err != nil {
		return nil, err
	}
	p := &Proxy{upstream: s.Addr, link: link, listener: listener}
	p.ctx, p.cancel = context.WithCancel(context.Background())
	p.Reset(nil)
	p.serving.Go(func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			p.count(func(t *Traffic) { t.Connections++ })
			p.serving.Go(func() { p.serve(client) })
		}
	})
	return p, nil
}

// URL returns the proxy's endpoint.
func (p *Proxy) URL() string { return "http://" + p.listener.Addr().String() }

// Env returns the AWS_* settings, as KEY=VALUE, that point a client at the proxy.
func (p *Proxy) Env() []string { return Env(p.URL()) }

// Reset replaces the hook, which may be nil, and starts the counts and ordinals afresh.
func (p *Proxy) Reset(hook Hook) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.hook, p.traffic = hook, Traffic{ByMethod: map[string]int{}}
}

// Traffic returns a copy of the counts since the last Reset.
func (p *Proxy) Traffic() Traffic {
	p.mu.Lock()
	defer p.mu.Unlock()
	traffic := p.traffic
	traffic.ByMethod = maps.Clone(traffic.ByMethod)
	return traffic
}

// Close drops every connection and stops listening.
func (p *Proxy) Close() {
	p.cancel()
	_ = p.listener.Close()
	p.serving.Wait()
}

func (p *Proxy) count(update func(*Traffic)) {
	p.mu.Lock()
	defer p.mu.Unlock()
	update(&p.traffic)
}

// admit counts req and returns its fault.
func (p *Proxy) admit(req Request) Fault {
	p.mu.Lock()
	p.traffic.Requests++
	p.traffic.ByMethod[req.Method]++
	req.Ordinal = p.traffic.Requests
	hook := p.hook
	p.mu.Unlock()

	if hook == nil {
		return Fault{}
	}
	fault := hook(req)
	if fault != (Fault{}) {
		p.count(func(t *Traffic) { t.Faults++ })
	}
	return fault
}
