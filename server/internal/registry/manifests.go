package registry

import (
	"net/http"
	"strings"

	"github.com/google/go-containerregistry/pkg/v1/remote/transport"
	"github.com/gorilla/mux"

	"github.com/harvester-upgrade-repo/upgrade-repo/repo"
	"github.com/harvester-upgrade-repo/upgrade-repo/server/internal/reqinfo"
)

func (h *Handler) serveManifest(w http.ResponseWriter, r request) error {
	reference := mux.Vars(r.Request)["reference"]
	manifest, err := h.openManifest(r, reference)
	if err != nil {
		if classify(err).status == http.StatusNotFound && !reqinfo.IsProbe(r.Request) {
			h.recordMiss(r, reference)
		}
		return err
	}
	defer manifest.Close()
	h.sendBlob(w, r.Request, manifest, manifest.MediaType)
	return nil
}

func (h *Handler) openManifest(r request, reference string) (*repo.Blob, error) {
	if isDigest(reference) {
		if _, err := parseDigest(reference); err != nil {
			return nil, err
		}
	}
	repository, err := r.repository()
	if err != nil {
		return nil, err
	}
	manifest, err := r.catalog.OpenManifest(r.lookupCtx, repository, reference, h.OriginalLayers)
	return manifest, notFoundAs(transport.ManifestUnknownErrorCode, err)
}

// recordMiss remembers an image that was not found, and logs the first request for it.
func (h *Handler) recordMiss(r request, reference string) {
	separator := ":"
	if isDigest(reference) {
		separator = "@"
	}
	name := reqinfo.Clip(strings.TrimPrefix(r.upstream+"/"+r.name, "/") + separator + reference)
	client := reqinfo.ClientAddress(r.Request)
	if h.Misses.add(name, client) {
		h.Log.Warn("asked for an image that is not here", "image", name, "client", client)
	}
}

// isDigest tells a digest from a tag, which cannot contain a colon.
func isDigest(reference string) bool { return strings.Contains(reference, ":") }
