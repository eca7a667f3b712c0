package registry

import (
	"encoding/json"
	"net/http"
	"slices"
	"strings"

	"github.com/gorilla/mux"
	"github.com/opencontainers/image-spec/specs-go"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
)

// Referrers lists the manifests of the route's {name} that have its {digest} as their subject.
func (h *Handler) Referrers(w http.ResponseWriter, r *http.Request) { h.serve(w, r, serveReferrers) }

func serveReferrers(w http.ResponseWriter, r request) error {
	subject, err := parseDigest(mux.Vars(r.Request)["digest"])
	if err != nil {
		return err
	}
	repository, err := r.repository()
	if err != nil {
		return err
	}
	referrers, err := r.catalog.Referrers(r.lookupCtx, repository, subject)
	if err != nil {
		return err
	}
	// A media type has no spaces, so one here is a plus sign that the client did not escape.
	if wanted := strings.ReplaceAll(r.URL.Query().Get("artifactType"), " ", "+"); wanted != "" {
		referrers = slices.DeleteFunc(referrers, func(referrer ocispec.Descriptor) bool { return referrer.ArtifactType != wanted })
		w.Header().Set("OCI-Filters-Applied", "artifactType")
	}
	w.Header().Set("Content-Type", ocispec.MediaTypeImageIndex)
	index := ocispec.Index{Versioned: specs.Versioned{SchemaVersion: 2}, MediaType: ocispec.MediaTypeImageIndex, Manifests: referrers}
	_ = json.NewEncoder(w).Encode(index) // This fails only if the client has disconnected.
	return nil
}
