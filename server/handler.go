package server

import (
	"net/http"
	"net/url"
	"path"
	"strings"

	"github.com/gorilla/mux"

	"github.com/harvester-upgrade-repo/upgrade-repo/server/internal/auth"
	"github.com/harvester-upgrade-repo/upgrade-repo/server/internal/content"
	"github.com/harvester-upgrade-repo/upgrade-repo/server/internal/respond"
	"github.com/harvester-upgrade-repo/upgrade-repo/server/internal/telemetry"
)

// routing is one state of what is served, with the router for it.
type routing struct {
	*content.Snapshot
	router *mux.Router
}

// switchTo sends all later requests to a new state. Those under way keep the one that they began with.
func (s *Server) switchTo(served *content.Snapshot) {
	s.routing.Store(&routing{served, s.newRouter(served)})
}

// newHandler builds what a request passes through: telemetry, path cleaning, the password check
// and then the router.
func (s *Server) newHandler() (http.Handler, error) {
	handler := http.Handler(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { s.routing.Load().router.ServeHTTP(w, r) }))
	if s.config.HtpasswdFile != "" {
		passwords, err := auth.LoadPasswords(s.config.HtpasswdFile, s.log)
		if err != nil {
			return nil, err
		}
		isProbe := func(r *http.Request) bool {
			var match mux.RouteMatch
			return s.routing.Load().router.Match(r, &match) && match.Route != nil && match.Route.GetName() == telemetry.RouteHealth
		}
		handler = passwords.Require(handler, isProbe)
	}
	return s.observer.Observe(cleanPaths(handler)), nil
}

func (s *Server) newRouter(served *content.Snapshot) *mux.Router {
	// mux would redirect a path that is not clean. nginx answers it, so cleanPaths is used instead.
	router := mux.NewRouter().SkipClean(true)
	router.Use(telemetry.LabelRoute)
	s.addRoutes(router, served, served.Endpoints.Root)
	for _, e := range served.Endpoints.Prefixed {
		s.addRoutes(router, served, e)
	}
	// The registry's links carry the proxy's prefix, and a client that has come directly follows them too.
	if prefix := s.proxyPrefix().Path; prefix != "" {
		router.MatcherFunc(func(r *http.Request, _ *mux.RouteMatch) bool {
			rest, found := strings.CutPrefix(r.URL.Path, prefix)
			return found && respond.IsRegistryPath(rest)
		}).Name(telemetry.RouteNone).Handler(http.StripPrefix(prefix, router))
	}
	for prefix, reason := range served.Suspended {
		router.PathPrefix(prefix + "/").Name(telemetry.RouteNone).HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			respond.Error(w, r, http.StatusServiceUnavailable, reason)
		})
	}
	router.NotFoundHandler = http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		respond.Error(w, r, http.StatusNotFound, "there is nothing at this path")
	})
	router.MethodNotAllowedHandler = http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		// Each route takes either GET and HEAD, or POST.
		allowed := "GET, HEAD"
		if r.Method == http.MethodGet || r.Method == http.MethodHead {
			allowed = http.MethodPost
		}
		w.Header().Set("Allow", allowed)
		respond.Error(w, r, http.StatusMethodNotAllowed, "this path does not take that method")
	})
	return router
}

// proxyPrefix is the path of Config.ExternalURL, with no slash at its end.
func (s *Server) proxyPrefix() *url.URL {
	if s.config.ExternalURL == nil {
		return &url.URL{}
	}
	return &url.URL{Path: strings.TrimRight(s.config.ExternalURL.Path, "/")}
}

// cleanPaths merges slashes and resolves dots without a redirect, as nginx does, because
// Harvester's scripts ask for paths such as bundle//harvester. It also turns off the browser's
// guessing of content types for every answer.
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
