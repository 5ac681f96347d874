package daemon

import (
	"context"
	"errors"
	"net/http"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/cairn-workspaces/cairn"
)

type metrics struct {
	*daemon
	registry *prometheus.Registry
	work     *prometheus.HistogramVec
}

func newMetrics(d *daemon) *metrics {
	m := &metrics{daemon: d, registry: prometheus.NewRegistry(), work: prometheus.NewHistogramVec(prometheus.HistogramOpts{
		Name: "cairn_work_duration_seconds", Help: "How long each restore, fill, checkpoint, autosave, archive and report took.",
		Buckets: []float64{.005, .01, .025, .05, .1, .25, .5, 1, 2.5, 5, 10, 30},
	}, []string{"work", "result"})}
	m.registry.MustRegister(m, m.work, collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	return m
}

func (m *metrics) handler() http.Handler {
	return promhttp.HandlerFor(m.registry, promhttp.HandlerOpts{DisableCompression: true})
}

func (m *metrics) observe(work cairn.Work, took time.Duration, err error) {
	result := "failed"
	switch {
	case err == nil:
		result = "ok"
	case errors.Is(err, context.Canceled):
		return // it gave way, which says nothing of the store
	case errors.Is(err, cairn.ErrIncomplete):
		result = "incomplete"
	case errors.Is(err, cairn.ErrRescued):
		result = "rescued"
	case errors.Is(err, cairn.ErrNotDurable):
		result = "not_durable"
	}
	m.work.WithLabelValues(string(work), result).Observe(took.Seconds())
}

// Describe implements prometheus.Collector. It describes nothing, as the set grows once the pod is ready.
func (m *metrics) Describe(chan<- *prometheus.Desc) {}

// Collect implements prometheus.Collector.
func (m *metrics) Collect(out chan<- prometheus.Metric) {
	send := func(kind prometheus.ValueType, name, help string, value float64, label ...string) {
		labels := prometheus.Labels{}
		if len(label) > 0 {
			labels[label[0]] = label[1]
		}
		out <- prometheus.MustNewConstMetric(prometheus.NewDesc("cairn_"+name, help, nil, labels), kind, value)
	}
	flag := func(name, help string, set bool) {
		send(prometheus.GaugeValue, name, help, map[bool]float64{true: 1}[set])
	}
	pod := m.pod.Load()
	if flag("ready", "Whether the directory is restored and claimed.", pod != nil && !m.stopping.Load()); pod == nil {
		return
	}
	h, age := pod.Health(), 0.0
	if !h.UndurableSince.IsZero() {
		age = time.Since(h.UndurableSince).Seconds()
	}
	send(prometheus.GaugeValue, "undurable_change_age_seconds", "The age of the oldest change that is not durable, or 0.", age)
	flag("degraded", "Whether saves keep failing to become durable.", h.Degraded)
	flag("fenced", "Whether a newer pod has claimed the workspace.", h.Fenced)
	flag("deps_awaited", "Whether dependencies have yet to arrive.", len(pod.Arrival().Awaited) > 0)
	flag("polling", "Whether changes are found by scanning, without inotify.", h.Polling != "")
	flag("outbox_archived", "Whether the newest capture that waits is in an archive.", h.Archived)
	send(prometheus.CounterValue, "degrades_total", "How often the pod has become degraded.", float64(h.Degrades))
	send(prometheus.GaugeValue, "outbox_captures", "The captures that wait for the store.", float64(h.Pending))
	send(prometheus.GaugeValue, "rescued_branches", "The rescued branches, as last seen.", float64(len(h.Rescued)))
	send(prometheus.GaugeValue, "checkpoint", "The number of the last durable checkpoint.", float64(h.Checkpoint))
	send(prometheus.GaugeValue, "mode", "The sync mode.", 1, "mode", string(h.Mode))
	t := h.Traffic
	for op, count := range map[string]int64{"read": t.Reads, "write": t.Writes, "list": t.Lists, "delete": t.Deletes} {
		send(prometheus.CounterValue, "store_requests_total", "Requests to the stores, retries included.", float64(count), "op", op)
	}
	send(prometheus.CounterValue, "store_failures_total", "Requests to the stores that got no definite answer.", float64(t.Failures))
	send(prometheus.CounterValue, "store_write_seconds_total", "The time that writes of entries and packs took.", t.WriteSeconds)
	for direction, count := range map[string]int64{"sent": t.BytesSent, "received": t.BytesReceived} {
		send(prometheus.CounterValue, "store_bytes_total", "Bytes to and from the stores.", float64(count), "direction", direction)
	}
}
