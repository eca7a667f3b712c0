package server

import (
	"net/http"
	"path"
	"slices"
	"strings"

	"github.com/gorilla/mux"

	"github.com/harvester-upgrade-repo/upgrade-repo/repo"
)

// The names of the routes. Several routes share one, so that there are few to count by.
const (
	routeHealth   = "health"
	routeFiles    = "files"
	routeISO      = "iso"
	routeCharts   = "charts"
	routeAPI      = "api"
	routeRegistry = "registry"
	routeManifest = "manifest"
	routeBlob     = "blob"
	routePage     = "page"
	routeMetrics  = "metrics"
	// routeNone stands for a request that matched no route, or lacked its password.
	routeNone = "none"
)

var readMethods = []string{http.MethodGet, http.MethodHead}

// siteHandler answers a request for one site.
type siteHandler func(*site, http.ResponseWriter, *http.Request)

func (s *Server) routes() (http.Handler, error) {
	// mux would redirect an unclean path; nginx answers it, and so does cleanPaths.
	router := mux.NewRouter().SkipClean(true)
	router.Use(noteRoute)
	for _, site := range append([]*site{s.root}, s.sites...) {
		s.addRoutes(router, site)
	}
	router.NotFoundHandler = http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		refuse(w, r, http.StatusNotFound, "there is nothing at this path")
	})
	router.MethodNotAllowedHandler = http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Allow", strings.Join(readMethods, ", "))
		if isRead(r) { // a route that refuses reads takes POST
			w.Header().Set("Allow", http.MethodPost)
		}
		refuse(w, r, http.StatusMethodNotAllowed, "this path does not take that method")
	})
	handler := http.Handler(router)
	if s.config.HtpasswdFile != "" {
		passwords, err := newPasswords(s.config.HtpasswdFile, s.log)
		if err != nil {
			return nil, err
		}
		handler = passwords.protect(handler, func(r *http.Request) bool {
			var match mux.RouteMatch
			return router.Match(r, &match) && match.Route != nil && match.Route.GetName() == routeHealth
		})
	}
	return s.observe(cleanPaths(handler)), nil
}

func (s *Server) addRoutes(router *mux.Router, site *site) {
	add := func(name, pattern string, handle siteHandler) *mux.Route {
		return router.HandleFunc(site.prefix+pattern, func(w http.ResponseWriter, r *http.Request) { handle(site, w, r) }).Name(name)
	}
	get := func(name, pattern string, handle siteHandler) { add(name, pattern, handle).Methods(readMethods...) }

	get(routeFiles, repo.FilesPrefix+"{path:(?s:/.*)?}", verified(s.serveFile))

	get(routeBlob, "/v2/{name:.+}/blobs/{digest}", s.registry(s.serveBlob))
	get(routeManifest, "/v2/{name:.+}/manifests/{reference}", s.registry(s.serveManifest))
	get(routeRegistry, "/v2/{name:.+}/tags/list", s.registry(serveTags))
	get(routeRegistry, "/v2/_catalog", s.registry(serveRepositories))
	get(routeRegistry, "/v2{slash:/?}", s.registry(servePing))
	add(routeRegistry, "/v2{rest:(?s:/.*)?}", s.registry(refuseUnsupported))

	get(routeHealth, "/healthz", serveAlive)
	get(routeHealth, "/readyz", serveFilesReady)
	get(routeHealth, "/readyz/registry", serveRegistryReady)

	get(routeAPI, "/api/v1/status", s.serveStatus)
	get(routeAPI, "/api/v1/misses", s.serveMisses)
	get(routeAPI, "/api/v1/activity", s.serveActivity)
	get(routeAPI, "/api/v1/files", verified(s.serveDirectory))
	get(routeAPI, "/api/v1/release", verified(serveRelease))
	get(routeAPI, "/api/v1/images", verified(serveImages))
	get(routeAPI, "/api/v1/eligibility", verified(serveEligibility))
	get(routeAPI, "/api/v1/diff", verified(s.serveDiff))
	get(routeAPI, "/api/v1/cleanup", verified(s.serveCleanup))
	add(routeAPI, "/api/v1/preload-plan", verified(s.servePreloadPlan)).Methods(http.MethodPost)
	get(routeAPI, "/api/v1/openapi.yaml", serveOpenAPI)

	get(routeISO, "/iso/{name}", s.serveISO)
	get(routeISO, "/version.yaml", s.serveVersion)
	get(routeCharts, "/charts{name:(?:/[^/]*)?}", s.serveChart)

	get(routeMetrics, "/metrics", s.serveMetrics)
	get(routePage, "/", servePage)
	get(routePage, "/page/{name}", servePageAsset)
	if site.prefix != "" {
		get(routePage, "", redirectToPage)
	}
}

// verified holds a route back until the site's ISO has matched its expected sum.
func verified(next siteHandler) siteHandler {
	return func(site *site, w http.ResponseWriter, r *http.Request) {
		if err := site.checksum.enforce(); err != nil {
			refuse(w, r, http.StatusServiceUnavailable, err.Error())
			return
		}
		next(site, w, r)
	}
}

// cleanPaths merges slashes and resolves dots in place, as nginx does: Harvester's scripts
// ask for bundle//harvester/... It also sets the headers that every answer has.
func cleanPaths(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("X-Content-Type-Options", "nosniff")
		clean := path.Clean("/" + r.URL.Path)
		if strings.HasSuffix(r.URL.Path, "/") && clean != "/" {
			clean += "/"
		}
		if clean != r.URL.Path {
			r = r.Clone(r.Context())
			r.URL.Path, r.URL.RawPath = clean, ""
		}
		next.ServeHTTP(w, r)
	})
}

func (s *Server) serveChart(_ *site, w http.ResponseWriter, r *http.Request) {
	s.charts.Serve(w, r, strings.TrimPrefix(mux.Vars(r)["name"], "/"))
}

func isRead(r *http.Request) bool { return slices.Contains(readMethods, r.Method) }
