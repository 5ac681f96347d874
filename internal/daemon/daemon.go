// Package daemon is `cairn run`: a pod with its doors. It serves the agent's API, runs
// the commands that the CLI hands over, supervises a wrapped command, and stops in order.
package daemon

import (
	"cmp"
	"context"
	"log/slog"
	"net"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cairn-workspaces/cairn"
	"github.com/cairn-workspaces/cairn/internal/httpapi"
)

// Config says how to run.
type Config struct {
	cairn.PodOptions
	// Listen is a TCP address for the API. One without a host is on loopback.
	Listen string
	// Token guards the API over TCP. Without one, only health and metrics answer there.
	Token        string
	SnapshotsDir string
	// Command, if any, is run in Dir once the directory is ready, and its end ends the daemon.
	Command []string
	Dir     string
	// AfterRollback is a shell command.
	AfterRollback string
	// StopTimeout is how long the command and calls in flight get to finish.
	StopTimeout time.Duration
	// Execute runs a command line that was handed over, and returns its exit code.
	Execute func(context.Context, *cairn.Workspace, Invocation, Streams) int
}

// daemon is one call of Run.
type daemon struct {
	Config
	location cairn.Location
	log      *slog.Logger
	metrics  *metrics

	started  chan struct{} // closed once the pod has started, or has failed to
	pod      atomic.Pointer[cairn.Pod]
	stopping atomic.Bool
	inFlight sync.RWMutex // calls share it, and a stop takes it for good
	// calls bounds the work of requests. A flush does not end with its caller's patience.
	calls context.Context
}

// Result is how a run ended.
type Result struct {
	// ExitCode is the wrapped command's.
	ExitCode int
	// Last is the last checkpoint, if one could be made.
	Last *cairn.CheckpointResult
}

// Run starts a pod, and returns once it has stopped: after a signal or, with a command,
// after that has ended. Ctx ends with the first signal.
func Run(ctx context.Context, w *cairn.Workspace, config Config) (Result, error) {
	d := &daemon{Config: config, location: w.Location(), log: config.Logger, started: make(chan struct{})}
	d.metrics = newMetrics(d)
	d.Observe, d.AfterChange = d.metrics.observe, d.afterRollback
	signals := catchSignals()
	calls, endCalls := context.WithCancel(context.WithoutCancel(ctx))
	defer endCalls()
	d.calls = calls

	// The doors open first, so that probes get an answer during a long restore.
	socket, err := listenLocal(d.location)
	if err != nil {
		return Result{}, err
	}
	defer d.serve(socket, d.routes(true))()
	if d.Listen != "" {
		listener, err := httpapi.Listen(d.Listen)
		if err != nil {
			return Result{}, err
		}
		d.log.Info("listening", "address", listener.Addr().String())
		defer d.serve(listener, d.routes(false))()
	}

	began := time.Now()
	pod, err := w.Start(ctx, d.PodOptions)
	d.pod.Store(pod)
	close(d.started)
	if err != nil {
		d.stopping.Store(true)
		return Result{}, err
	}
	health := pod.Health()
	d.log.Info("ready", "workspace", w.Name(), "mode", health.Mode, "checkpoint", health.Checkpoint, "took", time.Since(began).Round(time.Millisecond).String())
	var result Result
	deadline, failure := time.Time{}, error(nil)
	switch {
	case len(d.Command) == 0:
		awaitEnd(ctx, signals)
	case ctx.Err() != nil:
		failure = &cairn.Error{Code: cairn.ErrInterrupted, Message: "interrupted before the command was started"}
	default:
		result.ExitCode, deadline, failure = d.supervise(signals)
	}

	d.log.Info("stopping")
	finishing, cancel := context.WithDeadline(calls, cmp.Or(deadline, time.Now().Add(d.StopTimeout)))
	defer cancel()
	d.drain(finishing)
	endCalls()
	result.Last, err = pod.Stop(context.WithoutCancel(ctx))
	d.log.Info("stopped", "durable", result.Last != nil && result.Last.Durable)
	return result, cmp.Or(err, failure)
}

// serve returns a function that closes the door, once the answers that are on their way have left.
func (d *daemon) serve(listener net.Listener, handler http.Handler) (shut func()) {
	server := &http.Server{
		Handler: handler, ReadHeaderTimeout: 10 * time.Second, IdleTimeout: 2 * time.Minute,
		BaseContext: func(net.Listener) context.Context { return d.calls }, ErrorLog: slog.NewLogLogger(d.log.Handler(), slog.LevelWarn),
	}
	go func() { _ = server.Serve(listener) }() // it ends when the server is closed
	return func() {
		ctx, cancel := context.WithTimeout(context.Background(), 250*time.Millisecond)
		defer cancel()
		if server.Shutdown(ctx) != nil {
			_ = server.Close()
		}
	}
}
