package s3test

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"time"
)

// errHangUp ends a connection on purpose.
var errHangUp = errors.New("hang up")

// relay carries one client's requests over one connection to the server. It
// parses only the heads, so that bodies can be spliced from socket to socket.
type relay struct {
	proxy          *Proxy
	client, server *wire
}

func (p *Proxy) serve(client net.Conn) {
	defer client.Close()
	server, err := net.Dial("tcp", p.upstream)
	if err != nil {
		return
	}
	defer server.Close()
	defer context.AfterFunc(p.ctx, func() {
		_ = client.Close()
		_ = server.Close()
	})()
	r := relay{
		proxy:  p,
		client: newWire(client, p.link, func(n int64) { p.count(func(t *Traffic) { t.BytesUp += n }) }),
		server: newWire(server, p.link, func(n int64) { p.count(func(t *Traffic) { t.BytesDown += n }) }),
	}
	for err == nil {
		err = r.exchange()
	}
}

func (r *relay) exchange() error {
	head, err := r.client.readHead()
	if err != nil {
		return err
	}
	req, err := http.ReadRequest(bufio.NewReader(bytes.NewReader(head)))
	if err != nil {
		return err
	}
	fault := r.proxy.admit(Request{
		Method: req.Method, Path: req.URL.Path, Range: req.Header.Get("Range"),
		CreateOnly: req.Header.Get("If-None-Match") != "", Presigned: req.URL.Query().Has("X-Amz-Signature"),
	})
	time.Sleep(r.proxy.link.Delay)
	switch {
	case fault.Status != 0:
		return r.refuse(req, fault)
	case fault.Stall && !fault.DropReply && fault.CutAfter == 0:
		return r.hangUp(fault)
	case fault.StripHeader != "":
		if head, err = withoutHeader(req, fault.StripHeader); err != nil {
			return err
		}
	}
	if _, err := r.server.conn.Write(head); err != nil {
		return err
	}
	// The reply can come before the body is sent: a refusal, or 100 Continue.
	uploaded := make(chan error, 1)
	go func() { uploaded <- r.upload(req) }()
	if err := r.reply(req, fault); err != nil {
		return err
	}
	return <-uploaded
}

func (r *relay) upload(req *http.Request) error {
	err := r.client.copyBody(r.server.conn, req.ContentLength, req.TransferEncoding)
	if err != nil {
		// Or the server would wait for the rest of the body, and the relay for the server.
		if tcp, ok := r.server.conn.(*net.TCPConn); ok {
			_ = tcp.CloseWrite()
		}
	}
	return err
}

func (r *relay) reply(req *http.Request, fault Fault) error {
	head, err := r.server.readHead()
	if err != nil {
		return err
	}
	resp, err := http.ReadResponse(bufio.NewReader(bytes.NewReader(head)), req)
	if err != nil {
		return err
	}
	interim := resp.StatusCode < http.StatusOK
	if fault.DropReply && !interim {
		return r.hangUp(fault)
	}
	if _, err := r.client.conn.Write(head); err != nil {
		return err
	}
	switch {
	case interim:
		return r.reply(req, fault)
	case req.Method == http.MethodHead:
	case fault.CutAfter > 0 && fault.CutAfter < resp.ContentLength:
		return errors.Join(r.server.copyN(r.client.conn, fault.CutAfter), r.hangUp(fault))
	default:
		err = r.server.copyBody(r.client.conn, resp.ContentLength, resp.TransferEncoding)
	}
	if err == nil && resp.Close {
		return errHangUp
	}
	return err
}

func (r *relay) refuse(req *http.Request, fault Fault) error {
	if err := r.client.copyBody(io.Discard, req.ContentLength, req.TransferEncoding); err != nil {
		return err
	}
	body := ""
	if fault.Code != "" && req.Method != http.MethodHead {
		body = "<Error><Code>" + fault.Code + "</Code><Message>injected fault</Message></Error>"
	}
	_, err := fmt.Fprintf(r.client.conn, "HTTP/1.1 %d %s\r\nContent-Length: %d\r\n\r\n%s",
		fault.Status, http.StatusText(fault.Status), len(body), body)
	return err
}

func (r *relay) hangUp(fault Fault) error {
	if fault.Stall {
		<-r.proxy.ctx.Done()
	}
	return errHangUp
}

// withoutHeader returns req's head less one header. It signs the request anew,
// since the client's signature covers that header.
func withoutHeader(req *http.Request, name string) ([]byte, error) {
	req.Header.Del(name)
	if err := sign(req); err != nil {
		return nil, err
	}
	var head bytes.Buffer
	fmt.Fprintf(&head, "%s %s HTTP/1.1\r\nHost: %s\r\n", req.Method, req.RequestURI, req.Host)
	err := req.Header.Write(&head)
	head.WriteString("\r\n")
	return head.Bytes(), err
}
