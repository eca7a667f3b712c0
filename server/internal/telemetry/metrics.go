package telemetry

import (
	"net/http"
	"strconv"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/harvester-upgrade-repo/upgrade-repo/repo/api"
	"github.com/harvester-upgrade-repo/upgrade-repo/server/internal/activity"
	"github.com/harvester-upgrade-repo/upgrade-repo/server/internal/endpoint"
)

const metricPrefix = "upgrade_repo_"

// metrics never uses text from a request as a label, so clients cannot make the number of series grow.
type metrics struct {
	requests, sent, lookups *prometheus.CounterVec
	latency, duration       *prometheus.HistogramVec
	handler                 http.Handler
}

func newMetrics(serverVersion string, endpoints endpoint.Set, transfers *activity.Record) *metrics {
	registry := prometheus.NewRegistry()
	registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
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
	addStateMetrics(factory, serverVersion, endpoints, transfers)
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

// addStateMetrics adds the metrics that are computed at each scrape. Reading them does not start indexing.
func addStateMetrics(factory promauto.Factory, serverVersion string, endpoints endpoint.Set, transfers *activity.Record) {
	gauge := func(name, help string, labels prometheus.Labels, read func() int64) {
		factory.NewGaugeFunc(prometheus.GaugeOpts{Name: name, Help: help, ConstLabels: labels}, func() float64 { return float64(read()) })
	}
	sumOverArchives := func(value func(api.ArchiveStatus) int64) func() int64 {
		return func() (sum int64) {
			for _, archive := range endpoints.Root.RegistryCatalog.Status() {
				sum += value(archive)
			}
			return sum
		}
	}
	gauge("build_info", "The program's version.", prometheus.Labels{"version": serverVersion}, func() int64 { return 1 })
	gauge("transfers", "Transfers under way, stalled or not.", nil, func() int64 { return int64(transfers.Snapshot().Running) })
	gauge("transfers_stalled", "Transfers that have stalled.", nil, func() int64 { return int64(transfers.Snapshot().Stalled) })
	gauge("index_size_bytes", "Size of all image archives.", nil, sumOverArchives(func(a api.ArchiveStatus) int64 { return a.Size }))
	gauge("index_done_bytes", "Bytes of image archives that have been indexed.", nil, sumOverArchives(func(a api.ArchiveStatus) int64 { return a.BytesDone }))
	gauge("cache_bytes", "Size of the archives' indexes on disk.", nil, sumOverArchives(func(a api.ArchiveStatus) int64 { return a.CacheBytes }))
	for _, state := range []api.IndexState{api.IndexPending, api.IndexBuilding, api.IndexReady, api.IndexFailed} {
		gauge("index_archives", "Archives by the state of their index.", prometheus.Labels{"state": string(state)},
			sumOverArchives(func(a api.ArchiveStatus) int64 {
				if a.State == state {
					return 1
				}
				return 0
			}))
	}
	for _, e := range endpoints.Prefixed {
		factory.NewCounterFunc(prometheus.CounterOpts{
			Name: "source_errors_total", Help: "Failed reads of a release's ISO or directory.",
			ConstLabels: prometheus.Labels{"release": e.Name},
		}, func() float64 { return float64(e.Release.Source().ReadErrors()) })
	}
}
