package s3test

import (
	"bytes"
	"io"
	"net"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

func wireOf(t *testing.T, text string, link Link, counted *int64) *wire {
	near, far := net.Pipe()
	t.Cleanup(func() { _ = near.Close() })
	go func() { _, _ = io.WriteString(far, text) }()
	return newWire(near, link, func(n int64) { *counted += n })
}

func TestRateIsCappedAfterIdling(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var counted int64
		w := wireOf(t, strings.Repeat("x", 40_000), Link{BytesPerSecond: 8000}, &counted)
		for range 2 {
			time.Sleep(time.Minute)
			start := time.Now()
			if err := w.copyN(io.Discard, 20_000); err != nil || time.Since(start) != 2500*time.Millisecond {
				t.Errorf("took %v on the fake clock, with %v", time.Since(start), err)
			}
		}
		if counted != 40_000 {
			t.Errorf("counted %d bytes", counted)
		}
	})
}

func TestChunkedBodyIsPassedOnExactly(t *testing.T) {
	const body = "3\r\nabc\r\na;ext=1\r\n0123456789\r\n0\r\nTrailer: x\r\n\r\n"
	var counted int64
	var got bytes.Buffer
	err := wireOf(t, body+"GET /next", Link{}, &counted).copyBody(&got, -1, []string{"chunked"})
	if err != nil || got.String() != body || counted != int64(len(body)) {
		t.Errorf("got %q, %v; counted %d", got.String(), err, counted)
	}
}
