package daemon

import (
	"context"
	"crypto/sha256"
	"crypto/subtle"
	"net/http"

	"github.com/cairn-workspaces/cairn"
	"github.com/cairn-workspaces/cairn/internal/httpapi"
)

// call is a request that needs the pod.
type call func(pod *cairn.Pod, w http.ResponseWriter, r *http.Request)

// admit lets a call through to a pod that is ready, and counts it as in flight. Over the
// socket it waits for the start, since whoever asks there has no probe to go by.
func (d *daemon) admit(local bool, next call) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if !local && !d.authorized(r) {
			message := "send the pod's token as Bearer, or as the Basic password"
			if d.Token == "" {
				message = "this pod has no token, so its API answers only on its socket; start it with CAIRN_TOKEN set"
			}
			w.Header().Set("WWW-Authenticate", "Bearer")
			fail(w, &cairn.Error{Code: httpapi.ErrUnauthorized, Message: message})
			return
		}
		if local {
			select {
			case <-d.started:
			case <-r.Context().Done():
			}
		}
		pod := d.pod.Load()
		if pod == nil || !d.inFlight.TryRLock() {
			fail(w, d.notReady())
			return
		}
		defer d.inFlight.RUnlock()
		next(pod, w, r)
	}
}

func (d *daemon) notReady() error {
	if d.stopping.Load() {
		return &cairn.Error{Code: httpapi.ErrNotReady, Message: "the pod is stopping; if it was ready, it makes a last checkpoint itself"}
	}
	return &cairn.Error{Code: httpapi.ErrNotReady, Message: "the pod has not finished its restore; wait for /readyz"}
}

func (d *daemon) authorized(r *http.Request) bool {
	have, want := sha256.Sum256([]byte(httpapi.Token(r))), sha256.Sum256([]byte(d.Token))
	return d.Token != "" && subtle.ConstantTimeCompare(have[:], want[:]) == 1
}

// drain refuses new calls, and waits for those in flight.
func (d *daemon) drain(ctx context.Context) {
	d.stopping.Store(true)
	drained := make(chan struct{})
	go func() {
		d.inFlight.Lock()
		close(drained)
	}()
	select {
	case <-drained:
	case <-ctx.Done():
		d.log.Warn("calls in flight did not finish in time")
	}
}
