// Package server is `cairn serve`: the history API, git and LFS over HTTP, and the store
// for sandboxes that hold no credential of the bucket's. It keeps nothing on its own disk
// that matters.
package server

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"net"
	"net/http"
	"time"

	"github.com/danielgtaylor/huma/v2"

	"github.com/cairn-workspaces/cairn"
	"github.com/cairn-workspaces/cairn/internal/fleet"
	"github.com/cairn-workspaces/cairn/internal/httpapi"
	"github.com/cairn-workspaces/cairn/internal/store"
)

// Config is a server's limits and places. See Defaults.
type Config struct {
	// CacheDir holds the git cache, of at most CacheBytes.
	CacheDir   string
	CacheBytes int64
	// GitProcesses is how many clones, fetches and pushes are served at once.
	GitProcesses int
	// Rate is the requests a second that one token may make, with bursts of five seconds' worth.
	Rate int
	// MaxPush bounds a pushed pack, and MaxUpload an LFS object or an archive.
	MaxPush, MaxUpload int64
	// NoLinks passes all bytes through the server, for clients that cannot reach the bucket.
	NoLinks bool
	// PublicURL is the address that clients use, if a proxy hides it.
	PublicURL       string
	TLSCert, TLSKey string
	StopTimeout     time.Duration
	// Pages, if set, returns the handler of every path outside the API, which checks its own
	// callers. Allow counts a request against a token's rate, and stopping is closed at a stop.
	Pages func(allow func(id string) bool, stopping <-chan struct{}) http.Handler
}

// Defaults returns the limits that suit most fleets.
func Defaults() Config {
	return Config{CacheBytes: 10e9, GitProcesses: 16, Rate: 200, MaxPush: 2e9, MaxUpload: 100e9, StopTimeout: 20 * time.Second}
}

// Server serves one fleet.
type Server struct {
	Config
	fleet   *fleet.Fleet
	log     *slog.Logger
	api     huma.API
	handler http.Handler
	metrics *metrics
	limits  *rateLimits
	cache   *gitCache
	buffers *buffers
	// stopping is closed when requests that only wait should end.
	stopping chan struct{}
}

// New returns a server, which must be closed.
func New(f *fleet.Fleet, config Config) (_ *Server, err error) {
	s := &Server{Config: config, fleet: f, log: f.Log, limits: newRateLimits(config.Rate), buffers: newBuffers(), stopping: make(chan struct{})}
	if s.cache, err = openGitCache(config, f.Log); err != nil {
		return nil, err
	}
	s.metrics = newMetrics(s)
	api := http.NewServeMux()
	s.routeAPI(api)
	s.routePods(api)
	s.routeGit(api)
	s.routeStore(api)
	api.Handle("GET /metrics", s.handle(s.metrics.serve))
	api.Handle("/", s.handle(func(_ http.ResponseWriter, r *http.Request) error {
		return httpapi.Failf(cairn.ErrNotFound, "there is no route %s %s; /api/openapi.json lists them", r.Method, r.URL.EscapedPath())
	}))
	all, guarded := http.NewServeMux(), s.guard(api)
	all.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) {
		httpapi.Write(w, http.StatusOK, map[string]bool{"alive": true})
	})
	all.Handle("/api/", guarded)
	all.Handle("/metrics", guarded)
	pages := guarded
	if config.Pages != nil {
		pages = config.Pages(s.limits.allow, s.stopping)
	}
	all.Handle("/", pages)
	s.handler = s.observe(all)
	return s, nil
}

// Close releases the git cache.
func (s *Server) Close() { s.cache.close() }

// Serve answers on a listener until the context ends, and then lets requests in flight finish.
func (s *Server) Serve(ctx context.Context, listener net.Listener) error {
	server := &http.Server{
		Handler: s.handler, ReadHeaderTimeout: 10 * time.Second, IdleTimeout: 2 * time.Minute, MaxHeaderBytes: 64 << 10,
		ErrorLog: slog.NewLogLogger(s.log.Handler(), slog.LevelDebug),
	}
	go s.upkeep(ctx)
	ended := make(chan error, 1)
	go func() {
		if s.TLSCert != "" {
			ended <- server.ServeTLS(listener, s.TLSCert, s.TLSKey)
		} else {
			ended <- server.Serve(listener)
		}
	}()
	select {
	case err := <-ended:
		return err
	case <-ctx.Done():
	}
	s.log.Info("stopping")
	close(s.stopping)
	finishing, cancel := context.WithTimeout(context.WithoutCancel(ctx), s.StopTimeout)
	defer cancel()
	if err := server.Shutdown(finishing); errors.Is(err, context.DeadlineExceeded) {
		s.log.Warn("requests in flight did not finish in time")
	}
	return server.Close()
}

// link returns a link to an object, or none if the store or the settings allow none.
func (s *Server) link(ctx context.Context, name string, use store.Use, life time.Duration) (link store.Link, err error) {
	remote := s.remoteOf(name)
	if primary, _ := s.fleet.Store.Raw(); use == store.ToCreate && (s.fleet.Arbitrated || remote != primary) {
		use = store.ToReplace // the bucket may refuse the condition; the caller has seen that the name is free
	}
	if remote.Linker == nil || s.NoLinks {
		return link, nil
	}
	if allowed, err := s.mayLink(ctx, name); !allowed {
		return link, err
	}
	return remote.Linker.Link(ctx, name, use, life)
}

// address returns the server's address as a request's client knows it.
func (s *Server) address(r *http.Request) string { return cmp.Or(s.PublicURL, httpapi.Origin(r)) }
