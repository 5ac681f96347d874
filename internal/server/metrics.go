package server

import (
	"net/http"
	"strconv"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/cairn-workspaces/cairn/internal/access"
)

type metrics struct {
	*Server
	registry   *prometheus.Registry
	requests   *prometheus.HistogramVec
	inFlight   prometheus.Gauge
	pods       prometheus.Gauge
	workspaces *prometheus.GaugeVec
}

func newMetrics(s *Server) *metrics {
	gauge := func(name, help string) prometheus.GaugeOpts {
		return prometheus.GaugeOpts{Name: "cairn_server_" + name, Help: help}
	}
	m := &metrics{
		Server: s, registry: prometheus.NewRegistry(),
		requests: prometheus.NewHistogramVec(prometheus.HistogramOpts{
			Name: "cairn_server_request_duration_seconds", Help: "How long requests took, by route and status.", Buckets: []float64{.005, .02, .1, .5, 2.5, 10, 60},
		}, []string{"route", "status"}),
		inFlight:   prometheus.NewGauge(gauge("requests_in_flight", "The requests that are being served, waiting pods included.")),
		pods:       prometheus.NewGauge(gauge("waiting_pods", "The pods that wait on this replica for commands.")),
		workspaces: prometheus.NewGaugeVec(gauge("workspaces", "The fleet's workspaces as last seen: all, the degraded, and those with rescued work."), []string{"state"}),
	}
	m.registry.MustRegister(m.requests, m.inFlight, m.pods, m.workspaces, collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}),
		prometheus.NewGaugeFunc(gauge("git_processes", "The clones, fetches and pushes that are being served."), func() float64 { return float64(len(s.cache.processes)) }),
		prometheus.NewGaugeFunc(gauge("git_cache_bytes", "The size of the git cache."), func() float64 { return float64(s.cache.size()) }),
		prometheus.NewCounterFunc(prometheus.CounterOpts{Name: "cairn_server_store_requests_total", Help: "Requests to the stores, retries included."}, func() float64 {
			t := s.fleet.Store.Traffic()
			return float64(t.Reads + t.Writes + t.Lists + t.Deletes)
		}),
		prometheus.NewCounterFunc(prometheus.CounterOpts{Name: "cairn_server_gc_failures_total", Help: "The collections of its own that failed."}, func() float64 {
			return float64(s.fleet.Uncollected.Load())
		}),
		prometheus.NewCounterFunc(prometheus.CounterOpts{Name: "cairn_server_store_failures_total", Help: "Those that got no definite answer."}, func() float64 {
			return float64(s.fleet.Store.Traffic().Failures)
		}))
	return m
}

func (m *metrics) observe(route string, status int, took time.Duration) {
	m.requests.WithLabelValues(route, strconv.Itoa(status)).Observe(took.Seconds())
}

func (m *metrics) serve(w http.ResponseWriter, r *http.Request) error {
	if err := caller(r.Context()).Need(access.Read, access.All); err != nil {
		return err
	}
	counts, err := m.fleet.Catalog.Count(r.Context())
	if err != nil {
		return err
	}
	for state, count := range map[string]int{"all": counts.All, "degraded": counts.Degraded, "rescued": counts.Rescued} {
		m.workspaces.WithLabelValues(state).Set(float64(count))
	}
	promhttp.HandlerFor(m.registry, promhttp.HandlerOpts{}).ServeHTTP(w, r)
	return nil
}
