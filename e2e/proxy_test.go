package e2e

import (
	"context"
	"net/http"
	"strings"
	"sync"
	"testing"

	"github.com/cairn-workspaces/cairn/internal/store/s3test"
)

// requests picks some of those that pass the proxy.
type requests func(s3test.Request) bool

func pathHolds(part string) requests {
	return func(r s3test.Request) bool { return strings.Contains(r.Path, part) }
}

// fail gives each of the requests a fault.
func (picked requests) fail(fault s3test.Fault) s3test.Hook {
	return func(r s3test.Request) s3test.Fault {
		if picked(r) {
			return fault
		}
		return s3test.Fault{}
	}
}

// announced returns the same requests, and a channel that the first of them closes.
func (picked requests) announced() (_ requests, arrived <-chan struct{}) {
	first := make(chan struct{})
	announce := sync.OnceFunc(func() { close(first) })
	return func(r s3test.Request) bool {
		if !picked(r) {
			return false
		}
		announce()
		return true
	}, first
}

// hold keeps the requests back until they are released, or the test ends.
func (picked requests) hold(t *testing.T, proxy *s3test.Proxy) (release func()) {
	released, release := context.WithCancel(t.Context())
	proxy.Reset(func(r s3test.Request) s3test.Fault {
		if picked(r) {
			<-released.Done()
		}
		return s3test.Fault{}
	})
	return release
}

func failing(part string, fault s3test.Fault) s3test.Hook { return pathHolds(part).fail(fault) }

// holding keeps back the writes whose path holds part. Arrived is closed by the first.
func holding(t *testing.T, proxy *s3test.Proxy, part string) (arrived <-chan struct{}, release func()) {
	writes, arrived := requests(func(r s3test.Request) bool { return r.Method == http.MethodPut && pathHolds(part)(r) }).announced()
	return arrived, writes.hold(t, proxy)
}

// holdAt stalls the requests whose path holds part, and returns once one has come.
func holdAt(proxy *s3test.Proxy, part string, fault s3test.Fault, start func()) {
	picked, arrived := pathHolds(part).announced()
	proxy.Reset(picked.fail(fault))
	start()
	<-arrived
	proxy.Reset(nil)
}
