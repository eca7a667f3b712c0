package server

import (
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/harvester-upgrade-repo/upgrade-repo/repo/api"
)

const metricPrefix = "upgrade_repo_"

// metrics takes no label from a request, so clients cannot make the number of series grow.
type metrics struct {
	requests, sent, lookups *prometheus.CounterVec
	latency, duration       *prometheus.HistogramVec
	handler                 http.Handler
}

func newMetrics(s *Server) *metrics {
	registry := prometheus.NewRegistry()
	registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	own := promauto.With(prometheus.WrapRegistererWithPrefix(metricPrefix, registry))
	counter := func(name, help string, labels ...string) *prometheus.CounterVec {
		return own.NewCounterVec(prometheus.CounterOpts{Name: name, Help: help}, labels)
	}
	seconds := func(name, help string, buckets ...float64) *prometheus.HistogramVec {
		return own.NewHistogramVec(prometheus.HistogramOpts{Name: name, Help: help, Buckets: buckets}, []string{"route"})
	}
	m := &metrics{
		requests: counter("http_requests_total", "Requests answered.", "route", "code"),
		sent:     counter("http_response_bytes_total", "Bytes of bodies sent, running transfers included.", "route"),
		lookups:  counter("registry_lookups_total", "Requests for a manifest or a blob, by whether it is here.", "kind", "result"),
		latency:  seconds("http_first_byte_seconds", "Time until an answer begins.", .001, .005, .025, .1, .5, 1, 5, 10, 30),
		duration: seconds("http_request_duration_seconds", "Time until an answer ends.", .005, .025, .1, .5, 2, 10, 60, 300, 1800),
		handler:  promhttp.HandlerFor(registry, promhttp.HandlerOpts{}),
	}
	// A series that appears with its first event hides that event from rate().
	for _, kind := range []string{routeManifest, routeBlob} {
		m.lookups.WithLabelValues(kind, "hit")
		m.lookups.WithLabelValues(kind, "miss")
	}
	s.exportState(own)
	return m
}

func (m *metrics) answered(route string, status int, waited time.Duration) {
	m.requests.WithLabelValues(route, strconv.Itoa(status)).Inc()
	m.latency.WithLabelValues(route).Observe(waited.Seconds())
	switch {
	case route != routeManifest && route != routeBlob:
	case status < http.StatusBadRequest:
		m.lookups.WithLabelValues(route, "hit").Inc()
	case status == http.StatusNotFound:
		m.lookups.WithLabelValues(route, "miss").Inc()
	}
}

// exportState adds the metrics that are read when they are scraped. None starts an index.
func (s *Server) exportState(own promauto.Factory) {
	gauge := func(name, help string, labels prometheus.Labels, read func() int64) {
		own.NewGaugeFunc(prometheus.GaugeOpts{Name: name, Help: help, ConstLabels: labels}, func() float64 { return float64(read()) })
	}
	overArchives := func(value func(api.ArchiveStatus) int64) func() int64 {
		return func() (sum int64) {
			for _, archive := range s.Catalog().Status() {
				sum += value(archive)
			}
			return sum
		}
	}
	gauge("build_info", "The program's version.", prometheus.Labels{"version": s.config.Version}, func() int64 { return 1 })
	gauge("transfers", "Transfers under way, stalled or not.", nil, func() int64 { return int64(s.activity.Snapshot().Running) })
	gauge("transfers_stalled", "Transfers that have stalled.", nil, func() int64 { return int64(s.activity.Snapshot().Stalled) })
	gauge("index_size_bytes", "Size of all image archives.", nil, overArchives(func(a api.ArchiveStatus) int64 { return a.Size }))
	gauge("index_done_bytes", "How much of them has been indexed.", nil, overArchives(func(a api.ArchiveStatus) int64 { return a.BytesDone }))
	gauge("cache_bytes", "Size of their indexes on disk.", nil, overArchives(func(a api.ArchiveStatus) int64 { return a.CacheBytes }))
	for _, state := range []api.IndexState{api.IndexPending, api.IndexBuilding, api.IndexReady, api.IndexFailed} {
		gauge("index_archives", "Archives by the state of their index.", prometheus.Labels{"state": string(state)},
			overArchives(func(a api.ArchiveStatus) int64 {
				if a.State == state {
					return 1
				}
				return 0
			}))
	}
	for _, site := range s.sites {
		own.NewCounterFunc(prometheus.CounterOpts{
			Name: "source_errors_total", Help: "Failed reads of a release's ISO or directory.",
			ConstLabels: prometheus.Labels{"release": strings.TrimPrefix(site.prefix, releasesPrefix)},
		}, func() float64 { return float64(site.release.Source().ReadErrors()) })
	}
}

func (s *Server) serveMetrics(_ *site, w http.ResponseWriter, r *http.Request) {
	s.metrics.handler.ServeHTTP(w, r)
}
