package s3test

import (
	"bufio"
	"fmt"
	"io"
	"math"
	"net"
	"time"
)

// slicesPerSecond is how often a capped transfer wakes up. It is low because
// the proxy shares its cores with whatever is being measured.
const slicesPerSecond = 80

// wire is the reading side of one connection.
type wire struct {
	conn  net.Conn
	in    *bufio.Reader
	count func(bytes int64)
	rate  int64     // bytes per second, or zero
	due   time.Time // when the bytes so far would have crossed the link
}

func newWire(conn net.Conn, link Link, count func(int64)) *wire {
	return &wire{conn: conn, in: bufio.NewReader(conn), count: count, rate: link.BytesPerSecond}
}

func (w *wire) readLine() ([]byte, error) {
	line, err := w.in.ReadBytes('\n')
	w.count(int64(len(line)))
	return line, err
}

// readHead reads up to and including an empty line.
func (w *wire) readHead() ([]byte, error) {
	var head []byte
	for {
		line, err := w.readLine()
		head = append(head, line...)
		if err != nil || string(line) == "\r\n" {
			return head, err
		}
	}
}

// copyBody passes on a body as it is framed: in chunks, by length, or, with
// neither, up to the end of the connection.
func (w *wire) copyBody(dst io.Writer, length int64, transferEncoding []string) error {
	switch {
	case len(transferEncoding) > 0:
		return w.copyChunks(dst)
	case length < 0:
		_, err := io.Copy(dst, w.in)
		return err
	}
	return w.copyN(dst, length)
}

func (w *wire) copyChunks(dst io.Writer) error {
	for {
		line, err := w.readLine()
		if err != nil {
			return err
		}
		var size int64
		if _, err := fmt.Sscanf(string(line), "%x", &size); err != nil {
			return err
		}
		if _, err := dst.Write(line); err != nil {
			return err
		}
		if size == 0 {
			break
		}
		if err := w.copyN(dst, size+int64(len("\r\n"))); err != nil {
			return err
		}
	}
	trailer, err := w.readHead()
	if err == nil {
		_, err = dst.Write(trailer)
	}
	return err
}

func (w *wire) copyN(dst io.Writer, n int64) error {
	slice := int64(math.MaxInt64)
	if w.rate > 0 {
		slice = max(w.rate/slicesPerSecond, 1)
	}
	for n > 0 {
		step := min(n, slice)
		w.pace(step)
		// Counted first, so that a client that has its reply finds it counted.
		w.count(step)
		buffered := min(step, int64(w.in.Buffered()))
		if _, err := io.CopyN(dst, w.in, buffered); err != nil {
			return err
		}
		// Straight from the socket, which lets Linux splice.
		if _, err := io.CopyN(dst, w.conn, step-buffered); err != nil {
			return err
		}
		n -= step
	}
	return nil
}

// pace waits for as long as n more bytes take to cross the link.
func (w *wire) pace(n int64) {
	if w.rate == 0 {
		return
	}
	takes := time.Duration(n * int64(time.Second) / w.rate)
	// A link that was idle saves nothing up, but a late wake-up is made good.
	if now := time.Now(); now.Sub(w.due) > time.Second/slicesPerSecond {
		w.due = now
	}
	w.due = w.due.Add(takes)
	time.Sleep(time.Until(w.due))
}
