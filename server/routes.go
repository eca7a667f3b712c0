package server

import (
	"bytes"
	_ "embed"
	"net/http"
	"time"

	"github.com/gorilla/mux"

	"github.com/harvester-upgrade-repo/upgrade-repo/repo"
	"github.com/harvester-upgrade-repo/upgrade-repo/server/internal/api"
	"github.com/harvester-upgrade-repo/upgrade-repo/server/internal/content"
	"github.com/harvester-upgrade-repo/upgrade-repo/server/internal/endpoint"
	"github.com/harvester-upgrade-repo/upgrade-repo/server/internal/files"
	"github.com/harvester-upgrade-repo/upgrade-repo/server/internal/health"
	"github.com/harvester-upgrade-repo/upgrade-repo/server/internal/programs"
	"github.com/harvester-upgrade-repo/upgrade-repo/server/internal/registry"
	"github.com/harvester-upgrade-repo/upgrade-repo/server/internal/respond"
	"github.com/harvester-upgrade-repo/upgrade-repo/server/internal/telemetry"
	"github.com/harvester-upgrade-repo/upgrade-repo/server/internal/web"
)

// MaxRequestBody is the size limit of a request for a preload plan. The request of a node with
// 1,000 images takes about 1 MiB.
const MaxRequestBody = api.MaxRequestBody

//go:embed openapi.yaml
var openAPI []byte

// addRoutes is the route table. Every endpoint has all the routes, under its own prefix.
func (s *Server) addRoutes(router *mux.Router, served *content.Snapshot, e *endpoint.Endpoint) {
	add := func(name, pattern string, handle http.HandlerFunc) *mux.Route {
		return router.Handle(e.Prefix+pattern, handle).Name(name)
	}
	get := func(name, pattern string, handle http.HandlerFunc) {
		add(name, pattern, handle).Methods(http.MethodGet, http.MethodHead)
	}
	// verified answers 503 until the endpoint has an ISO that has matched its expected sum.
	verified := func(next http.HandlerFunc) http.HandlerFunc {
		return func(w http.ResponseWriter, r *http.Request) {
			if err := e.Verified(); err != nil {
				respond.Error(w, r, http.StatusServiceUnavailable, err.Error())
				return
			}
			next(w, r)
		}
	}

	// The router tries the routes in order, so those that carry the most requests come first.
	release := files.Handler{Endpoint: e, ExternalURL: s.config.ExternalURL, Log: s.log}
	get(telemetry.RouteFiles, repo.FilesPrefix+"{path:(?s:/.*)?}", verified(release.File))

	images := &registry.Handler{
		Endpoint: e, IndexWait: s.config.IndexWait, OriginalLayers: s.config.OriginalLayers,
		LinkPrefix: s.proxyPrefix().EscapedPath(), Misses: &s.misses, Log: s.log,
	}
	get(telemetry.RouteBlob, "/v2/{name:.+}/blobs/{digest}", images.Blob)
	get(telemetry.RouteManifest, "/v2/{name:.+}/manifests/{reference}", images.Manifest)
	get(telemetry.RouteRegistry, "/v2/{name:.+}/tags/list", images.Tags)
	get(telemetry.RouteRegistry, "/v2/{name:.+}/referrers/{digest}", images.Referrers)
	get(telemetry.RouteRegistry, "/v2/_catalog", images.Repositories)
	get(telemetry.RouteRegistry, "/v2{slash:/?}", images.Ping)
	add(telemetry.RouteRegistry, "/v2{rest:(?s:/.*)?}", images.Unsupported)

	probes := health.Handler{Endpoint: e}
	get(telemetry.RouteHealth, "/healthz", probes.Alive)
	get(telemetry.RouteHealth, "/readyz", probes.FilesReady)
	get(telemetry.RouteHealth, "/readyz/registry", probes.RegistryReady)

	v1 := s.apiHandler(served, e)
	get(telemetry.RouteAPI, "/api/v1/status", v1.Status)
	get(telemetry.RouteAPI, "/api/v1/misses", v1.Misses)
	get(telemetry.RouteAPI, "/api/v1/activity", v1.Activity)
	get(telemetry.RouteAPI, "/api/v1/programs", s.programs.List)
	get(telemetry.RouteAPI, "/api/v1/files", verified(v1.Directory))
	get(telemetry.RouteAPI, "/api/v1/release", verified(v1.Release))
	get(telemetry.RouteAPI, "/api/v1/images", verified(v1.Images))
	get(telemetry.RouteAPI, "/api/v1/eligibility", verified(v1.Eligibility))
	get(telemetry.RouteAPI, "/api/v1/upgrade-path", verified(v1.UpgradePath))
	get(telemetry.RouteAPI, "/api/v1/diff", verified(v1.Diff))
	get(telemetry.RouteAPI, "/api/v1/cleanup", verified(v1.Cleanup))
	add(telemetry.RouteAPI, "/api/v1/preload-plan", verified(v1.PreloadPlan)).Methods(http.MethodPost)
	get(telemetry.RouteAPI, "/api/v1/openapi.yaml", serveOpenAPI)

	get(telemetry.RouteISO, "/iso/{name}", release.ISO)
	get(telemetry.RouteISO, "/version.yaml", release.Version)
	get(telemetry.RouteCharts, "/charts{name:(?:/[^/]*)?}", served.Charts.Serve)
	get(telemetry.RoutePrograms, programs.Prefix+"{name}", s.programs.Download)

	get(telemetry.RouteMetrics, "/metrics", s.observer.Metrics)
	get(telemetry.RoutePage, "/", web.Page)
	get(telemetry.RoutePage, "/page/{name}", web.Asset)
	if e.Prefix != "" {
		get(telemetry.RoutePage, "", respond.AddTrailingSlash) // The page's relative links need the slash.
	}
}

func (s *Server) apiHandler(served *content.Snapshot, e *endpoint.Endpoint) *api.Handler {
	return &api.Handler{
		Endpoint:     e,
		AllEndpoints: served.Endpoints,
		Sources:      served.Sources,
		Skipped:      served.Warnings,
		Indexer:      s.indexer,
		Settings: api.Settings{
			ServerVersion: s.config.Version,
			ExternalURL:   s.config.ExternalURL,
			NeedsPassword: s.config.HtpasswdFile != "",
		},
		IndexWait:      s.config.IndexWait,
		MissRecord:     &s.misses,
		ActivityRecord: s.activity,
		Log:            s.log,
	}
}

func serveOpenAPI(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Content-Type", "application/yaml")
	http.ServeContent(w, r, "", time.Time{}, bytes.NewReader(openAPI))
}
