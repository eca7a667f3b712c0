package registry

import (
	"net/http"
	"strings"
	"time"

	"github.com/google/go-containerregistry/pkg/v1/remote/transport"
	"github.com/gorilla/mux"
	"github.com/opencontainers/go-digest"

	"github.com/harvester-upgrade-repo/upgrade-repo/repo"
	"github.com/harvester-upgrade-repo/upgrade-repo/server/internal/sendfile"
)

func (h *Handler) serveBlob(w http.ResponseWriter, r request) error {
	wanted, err := parseDigest(mux.Vars(r.Request)["digest"])
	if err != nil {
		return err
	}
	repository, err := r.repository()
	if err != nil {
		return err
	}
	blob, err := r.catalog.OpenBlob(r.lookupCtx, repository, wanted)
	if err != nil {
		return notFoundAs(transport.BlobUnknownErrorCode, err)
	}
	defer blob.Close()
	h.sendBlob(w, r.Request, blob, "application/octet-stream")
	return nil
}

func (h *Handler) sendBlob(w http.ResponseWriter, r *http.Request, blob *repo.Blob, mediaType string) {
	blob.SetContext(r.Context())
	w.Header().Set("Content-Type", mediaType)
	// A manifest's media type comes from the archive and could be one that a browser runs.
	w.Header().Set("Content-Security-Policy", "sandbox")
	w.Header().Set("Docker-Content-Digest", blob.Digest.String())
	w.Header().Set("ETag", `"`+blob.Digest.String()+`"`)
	// A request for several ranges gets the whole blob. No registry client sends one, and each
	// range could make the server decode the layer again.
	if strings.Contains(r.Header.Get("Range"), ",") {
		r = r.Clone(r.Context())
		r.Header.Del("Range")
	}
	sendfile.Serve(w, r, time.Time{}, blob, h.Log)
}

func parseDigest(text string) (digest.Digest, error) {
	parsed, err := digest.Parse(text)
	if err != nil {
		return "", newError(http.StatusBadRequest, transport.DigestInvalidErrorCode, err.Error())
	}
	return parsed, nil
}
