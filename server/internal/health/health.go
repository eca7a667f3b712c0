// Package health answers the liveness and readiness probes.
package health

import (
	"io"
	"net/http"

	"github.com/harvester-upgrade-repo/upgrade-repo/server/internal/endpoint"
	"github.com/harvester-upgrade-repo/upgrade-repo/server/internal/respond"
)

// Handler answers the probes of one endpoint.
type Handler struct {
	Endpoint *endpoint.Endpoint
}

// Alive always succeeds. An unreadable source is reopened without a restart, and a restart would
// cut the transfers that still work.
func (Handler) Alive(w http.ResponseWriter, r *http.Request) { answer(w, r, nil) }

// FilesReady succeeds when a request for a file would.
func (h Handler) FilesReady(w http.ResponseWriter, r *http.Request) {
	answer(w, r, h.Endpoint.FilesReady(r.Context()))
}

// RegistryReady succeeds when a pull of any image would.
func (h Handler) RegistryReady(w http.ResponseWriter, r *http.Request) {
	answer(w, r, h.Endpoint.Health(r.Context()).Registry)
}

func answer(w http.ResponseWriter, r *http.Request, err error) {
	w.Header().Set("Cache-Control", "no-store")
	if err != nil {
		respond.Error(w, r, http.StatusServiceUnavailable, err.Error())
		return
	}
	_, _ = io.WriteString(w, "ok\n") // This fails only if the client has disconnected.
}
