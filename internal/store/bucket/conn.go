package bucket

import (
	"context"
	"net"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

const (
	// maxUnsent bounds what the kernel holds of an upload before sending it.
	// With its default of megabytes, a slow link would look stalled while the
	// buffer drains.
	maxUnsent = 128 << 10
	// replyGrace is how long a failed write waits for a reply to be read.
	replyGrace = 500 * time.Millisecond
)

func dialWith(dialer *net.Dialer) func(ctx context.Context, network, address string) (net.Conn, error) {
	dialer.Control = func(_, _ string, conn syscall.RawConn) error {
		return conn.Control(func(fd uintptr) {
			// Sandboxed kernels lack the option, and transfers work without it.
			_ = unix.SetsockoptInt(int(fd), unix.IPPROTO_TCP, unix.TCP_NOTSENT_LOWAT, maxUnsent)
		})
	}
	return func(ctx context.Context, network, address string) (net.Conn, error) {
		conn, err := dialer.DialContext(ctx, network, address)
		if err != nil {
			return nil, err
		}
		open, markClosed := context.WithCancel(context.Background())
		return &patientConn{Conn: conn, closed: open.Done(), markClosed: markClosed}, nil
	}
}

// patientConn holds back the failure of a write. A server that refuses an
// upload, with 412 or 403, may answer and hang up while the body is still being
// sent. net/http reports whichever it notices first, and the answer must win.
type patientConn struct {
	net.Conn
	closed     <-chan struct{}
	markClosed func()
}

func (c *patientConn) Write(p []byte) (int, error) {
	n, err := c.Conn.Write(p)
	if err != nil {
		select {
		case <-c.closed:
		case <-time.After(replyGrace):
		}
	}
	return n, err
}

func (c *patientConn) Close() error {
	c.markClosed()
	return c.Conn.Close()
}
