package server

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"runtime/debug"
	"strings"
	"time"

	"golang.org/x/time/rate"

	"github.com/cairn-workspaces/cairn"
	"github.com/cairn-workspaces/cairn/internal/access"
	"github.com/cairn-workspaces/cairn/internal/httpapi"
	"github.com/cairn-workspaces/cairn/internal/lru"
	"github.com/cairn-workspaces/cairn/internal/store/httpstore"
)

const (
	// stall is how long a client may send, or take, no byte.
	stall = time.Minute
	// statusHungUp is counted for a request that failed once its client had left, as nginx does.
	statusHungUp = 499
)

// exchange is one request's way back to its client, and what is known of it.
type exchange struct {
	http.ResponseWriter
	control *http.ResponseController
	status  int
	who     access.Grant
	route   string
	failure *cairn.Error
}

type exchangeKey struct{}

func exchangeOf(ctx context.Context) *exchange { return ctx.Value(exchangeKey{}).(*exchange) }

// caller returns who made a request that has passed the guard.
func caller(ctx context.Context) access.Grant { return exchangeOf(ctx).who }

func (e *exchange) WriteHeader(status int) {
	if e.status == 0 {
		e.status = status
	}
	if status == http.StatusTooManyRequests || status == http.StatusServiceUnavailable {
		e.Header().Set("Retry-After", "1")
	}
	e.ResponseWriter.WriteHeader(status)
}

func (e *exchange) Write(data []byte) (int, error) {
	if e.status == 0 {
		e.status = http.StatusOK
	}
	_ = e.control.SetWriteDeadline(time.Now().Add(stall))
	return e.ResponseWriter.Write(data)
}

func (e *exchange) Unwrap() http.ResponseWriter { return e.ResponseWriter }

// timedBody gives each read a deadline, and leaves none behind: that would end a request that is only slow to answer.
type timedBody struct {
	io.ReadCloser
	control *http.ResponseController
}

func (b timedBody) Read(into []byte) (int, error) {
	_ = b.control.SetReadDeadline(time.Now().Add(stall))
	defer func() { _ = b.control.SetReadDeadline(time.Time{}) }()
	return b.ReadCloser.Read(into)
}

// observe counts and logs each request, and keeps a panic to its own. It logs no query or header.
func (s *Server) observe(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		began, e := time.Now(), &exchange{ResponseWriter: w, control: http.NewResponseController(w), route: "other"}
		w.Header().Set(httpstore.Signature, "1")
		w.Header().Set("X-Content-Type-Options", "nosniff")
		w.Header().Set("Cache-Control", "no-store")
		_ = e.control.SetWriteDeadline(time.Time{}) // the connection's last request may have left one
		r = r.WithContext(context.WithValue(r.Context(), exchangeKey{}, e))
		r.Body = timedBody{r.Body, e.control}
		s.metrics.inFlight.Inc()
		defer func() {
			s.metrics.inFlight.Dec()
			cause, path := recover(), access.Redact(r.URL.Path)
			if cause != nil && cause != http.ErrAbortHandler { //nolint:errorlint // it is never wrapped
				s.log.Error("a request panicked", "path", path, "cause", fmt.Sprint(cause), "stack", string(debug.Stack()))
			}
			if e.status = cmp.Or(e.status, http.StatusOK); e.failure != nil && r.Context().Err() != nil {
				e.status = statusHungUp
			}
			s.metrics.observe(e.route, e.status, time.Since(began))
			if e.failure != nil && httpapi.Status(e.failure) >= http.StatusInternalServerError && e.status != statusHungUp {
				s.log.Warn("a request failed", "method", r.Method, "path", path, "token", e.who.ID, "cause", e.failure.Message)
			}
			s.log.Debug("request", "method", r.Method, "path", path, "token", e.who.ID, "status", e.status, "took", time.Since(began).String())
			if cause != nil {
				panic(http.ErrAbortHandler)
			}
		}()
		next.ServeHTTP(e, r)
	})
}

// guard lets through only a request with a sound token that is within its rate.
func (s *Server) guard(mux *http.ServeMux) http.Handler {
	return s.handle(func(w http.ResponseWriter, r *http.Request) (err error) {
		e := exchangeOf(r.Context())
		if e.who, err = s.fleet.Authority.Verify(httpapi.Token(r)); err != nil {
			return err
		}
		if !s.limits.allow(e.who.ID) {
			return httpapi.Failf(httpapi.ErrRateLimited, "this token has made more than %d requests a second; slow down, or give each sandbox its own", s.Rate)
		}
		if err := s.fleet.Recheck(r.Context(), e.who); err != nil {
			return err
		}
		_, e.route = mux.Handler(r)
		mux.ServeHTTP(w, r)
		return nil
	})
}

// handle makes a handler of a function that may fail.
func (s *Server) handle(serve func(http.ResponseWriter, *http.Request) error) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if err := serve(w, r); err != nil {
			s.fail(w, r, err)
		}
	})
}

func (s *Server) explain(ctx context.Context, err error) *cairn.Error {
	if tooLarge, is := errors.AsType[*http.MaxBytesError](err); is {
		err = httpapi.Failf(httpapi.ErrTooLarge, "the body is over this route's limit of %d bytes", tooLarge.Limit)
	}
	e := exchangeOf(ctx)
	e.failure = s.fleet.Explain(err)
	return e.failure
}

func (s *Server) fail(w http.ResponseWriter, r *http.Request, err error) {
	failure := s.explain(r.Context(), err)
	if exchangeOf(r.Context()).status != 0 { // part of an answer has gone, and must not pass for whole
		panic(http.ErrAbortHandler)
	}
	for _, header := range []string{"Content-Length", "Content-Disposition", "Content-Type"} {
		w.Header().Del(header)
	}
	status := httpapi.Status(failure)
	if status == http.StatusUnauthorized {
		w.Header().Set("WWW-Authenticate", `Basic realm="Cairn"`) // git asks for a password only after this
	}
	if strings.HasPrefix(r.UserAgent(), "git/") { // it shows an error only if that is plain text
		http.Error(w, failure.Message, status)
		return
	}
	httpapi.Write(w, status, failure)
}

// rateLimits is each token's allowance on this replica.
type rateLimits struct {
	perSecond int
	tokens    *lru.Cache[string, *rate.Limiter]
}

func newRateLimits(perSecond int) *rateLimits {
	return &rateLimits{perSecond: perSecond, tokens: lru.New[string, *rate.Limiter](50_000)}
}

func (l *rateLimits) allow(id string) bool {
	limiter, found := l.tokens.Get(id)
	if !found {
		limiter = l.tokens.Put(id, rate.NewLimiter(rate.Limit(l.perSecond), 5*l.perSecond), 1)
	}
	return limiter.Allow()
}
