// Package telemetry observes every request, for the Prometheus metrics, the activity record and
// the debug log.
package telemetry

import (
	"log/slog"
	"net/http"
	"time"

	"github.com/gorilla/mux"

	"github.com/harvester-upgrade-repo/upgrade-repo/server/internal/activity"
	"github.com/harvester-upgrade-repo/upgrade-repo/server/internal/reqinfo"
)

// These are the names of the routes, and the values of the metrics' route label. Related routes
// share a name, which keeps the number of series small.
const (
	RouteHealth   = "health"
	RouteFiles    = "files"
	RouteISO      = "iso"
	RouteCharts   = "charts"
	RoutePrograms = "programs"
	RouteAPI      = "api"
	RouteRegistry = "registry"
	RouteManifest = "manifest"
	RouteBlob     = "blob"
	RoutePage     = "page"
	RouteMetrics  = "metrics"
	// RouteNone is the label of a request that matched no route or had no valid password.
	RouteNone = "none"
)

// Observer records the requests of one server.
type Observer struct {
	metrics  *metrics
	activity *activity.Record
	log      *slog.Logger
}

// NewObserver returns an Observer whose metrics also show the server's state.
func NewObserver(state State, log *slog.Logger) *Observer {
	return &Observer{metrics: newMetrics(state), activity: state.Transfers, log: log}
}

// Observe records every request that next answers. The router inside next must use [LabelRoute].
func (o *Observer) Observe(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		counting := &countingWriter{ResponseWriter: w, observer: o, request: r, route: RouteNone, started: time.Now()}
		defer counting.finish()
		next.ServeHTTP(counting, r)
	})
}

// LabelRoute is router middleware that tells [Observer.Observe] which route has matched.
func LabelRoute(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if counting, ok := w.(*countingWriter); ok {
			counting.request, counting.route = r, mux.CurrentRoute(r).GetName()
			if (counting.route == RouteManifest || counting.route == RouteBlob) && reqinfo.IsProbe(r) {
				counting.route = RouteRegistry
			}
		}
		next.ServeHTTP(w, r)
	})
}

// Metrics serves the metrics in Prometheus's format.
func (o *Observer) Metrics(w http.ResponseWriter, r *http.Request) { o.metrics.handler.ServeHTTP(w, r) }
