// Package registry serves a catalog's images as a read-only OCI registry.
package registry

import (
	"context"
	"log/slog"
	"net/http"
	"time"

	"github.com/google/go-containerregistry/pkg/v1/remote/transport"
	"github.com/gorilla/mux"

	"github.com/harvester-upgrade-repo/upgrade-repo/repo"
	"github.com/harvester-upgrade-repo/upgrade-repo/server/internal/endpoint"
	"github.com/harvester-upgrade-repo/upgrade-repo/server/internal/respond"
)

// Handler answers the requests under /v2/ of one endpoint.
type Handler struct {
	Endpoint *endpoint.Endpoint
	// IndexWait is how long a request may wait for an archive to be indexed.
	IndexWait time.Duration
	// OriginalLayers makes tags resolve to the layers as the archives hold them, not to zstd.
	OriginalLayers bool
	// LinkPrefix is the escaped path under which a proxy offers the server, or empty.
	LinkPrefix string
	Misses     *Misses
	Log        *slog.Logger
}

// request is a parsed request under /v2/.
type request struct {
	*http.Request
	catalog *repo.Catalog
	// lookupCtx limits the wait for an index. It does not apply to sending the answer.
	lookupCtx context.Context
	// name is the repository as the client gave it.
	name string
	// upstream is the registry that the client uses this one as a mirror of, from containerd's ?ns=.
	upstream string
}

// serve parses the request, calls handle once the checksums have matched, and writes any error.
func (h *Handler) serve(w http.ResponseWriter, r *http.Request, handle func(http.ResponseWriter, request) error) {
	respond.SetRegistryVersion(w)
	if err := h.Endpoint.MembersVerified(); err != nil {
		writeError(w, newError(http.StatusServiceUnavailable, transport.UnavailableErrorCode, err.Error()))
		return
	}
	lookupCtx, cancel := context.WithTimeout(r.Context(), h.IndexWait)
	defer cancel()
	parsed := request{Request: r, catalog: h.Endpoint.RegistryCatalog, lookupCtx: lookupCtx, name: mux.Vars(r)["name"]}
	if upstream := r.URL.Query().Get("ns"); upstream != r.Host {
		parsed.upstream = upstream
	}
	if err := handle(w, parsed); err != nil {
		writeError(w, err)
	}
}

// repository returns the full name of the repository that is asked for.
func (r request) repository() (string, error) {
	repository, err := r.catalog.Resolve(r.lookupCtx, r.name, r.upstream)
	return repository, notFoundAs(transport.NameUnknownErrorCode, err)
}

// Ping answers the request by which clients check that this is a registry.
func (h *Handler) Ping(w http.ResponseWriter, r *http.Request) { h.serve(w, r, servePing) }

// Manifest serves the manifest of the route's {name} and {reference}, which is a tag or a digest.
func (h *Handler) Manifest(w http.ResponseWriter, r *http.Request) { h.serve(w, r, h.serveManifest) }

// Blob serves the blob of the route's {name} and {digest}.
func (h *Handler) Blob(w http.ResponseWriter, r *http.Request) { h.serve(w, r, h.serveBlob) }

// Tags lists the tags of the route's {name}.
func (h *Handler) Tags(w http.ResponseWriter, r *http.Request) { h.serve(w, r, h.serveTags) }

// Repositories lists all repositories.
func (h *Handler) Repositories(w http.ResponseWriter, r *http.Request) {
	h.serve(w, r, h.serveRepositories)
}

// Unsupported refuses every other request under /v2/, such as a push.
func (h *Handler) Unsupported(w http.ResponseWriter, r *http.Request) { h.serve(w, r, refuse) }

func servePing(w http.ResponseWriter, _ request) error {
	respond.JSON(w, http.StatusOK, struct{}{})
	return nil
}

func refuse(w http.ResponseWriter, r request) error {
	if r.Method == http.MethodGet || r.Method == http.MethodHead {
		return newError(http.StatusNotFound, transport.UnsupportedErrorCode, "the registry has no such route")
	}
	w.Header().Set("Allow", "GET, HEAD")
	// This message goes straight to a remote user, so no command can add the flag to it.
	return newError(http.StatusMethodNotAllowed, transport.UnsupportedErrorCode, "this registry is read-only; add images with `isotool serve --extra`")
}
