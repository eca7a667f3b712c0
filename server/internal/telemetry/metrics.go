package telemetry

import (
	"net/http"
	"strconv"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"github.com/prometheus/client_golang/prometheus/promhttp"
)

const metricPrefix = "upgrade_repo_"

// metrics never uses text from a request as a label, so clients cannot make the number of series grow.
type metrics struct {
	requests, sent, lookups *prometheus.CounterVec
	latency, duration       *prometheus.HistogramVec
	handler                 http.Handler
}

func newMetrics(state State) *metrics {
	registry := prometheus.NewRegistry()
	registry.MustRegister(state, collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	factory := promauto.With(prometheus.WrapRegistererWithPrefix(metricPrefix, registry))
	counter := func(name, help string, labels ...string) *prometheus.CounterVec {
		return factory.NewCounterVec(prometheus.CounterOpts{Name: name, Help: help}, labels)
	}
	seconds := func(name, help string, buckets ...float64) *prometheus.HistogramVec {
		return factory.NewHistogramVec(prometheus.HistogramOpts{Name: name, Help: help, Buckets: buckets}, []string{"route"})
	}
	m := &metrics{
		requests: counter("http_requests_total", "Requests answered.", "route", "code"),
		sent:     counter("http_response_bytes_total", "Bytes of bodies sent, running transfers included.", "route"),
		lookups:  counter("registry_lookups_total", "Requests for a manifest or a blob, by whether it was found.", "kind", "result"),
		latency:  seconds("http_first_byte_seconds", "Time until an answer begins.", .001, .005, .025, .1, .5, 1, 5, 10, 30),
		duration: seconds("http_request_duration_seconds", "Time until an answer ends.", .005, .025, .1, .5, 2, 10, 60, 300, 1800),
		handler:  promhttp.HandlerFor(registry, promhttp.HandlerOpts{}),
	}
	// These series start at zero, because rate() misses the first event of a series that starts at one.
	for _, kind := range []string{RouteManifest, RouteBlob} {
		m.lookups.WithLabelValues(kind, "hit")
		m.lookups.WithLabelValues(kind, "miss")
	}
	return m
}

func (m *metrics) countAnswer(route string, status int, waited time.Duration) {
	m.requests.WithLabelValues(route, strconv.Itoa(status)).Inc()
	m.latency.WithLabelValues(route).Observe(waited.Seconds())
	switch {
	case route != RouteManifest && route != RouteBlob:
	case status < http.StatusBadRequest:
		m.lookups.WithLabelValues(route, "hit").Inc()
	case status == http.StatusNotFound:
		m.lookups.WithLabelValues(route, "miss").Inc()
	}
}
