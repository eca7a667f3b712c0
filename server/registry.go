package server

import (
	"context"
	"errors"
	"net/http"
	"strings"
	"time"

	"github.com/gorilla/mux"
	"github.com/opencontainers/go-digest"

	"github.com/harvester-upgrade-repo/upgrade-repo/repo"
)

// registryRequest is a request under /v2/.
type registryRequest struct {
	*http.Request
	catalog *repo.Catalog
	// lookup bounds the wait for indexes, and not the transfer.
	lookup context.Context
	// name is the repository as the client gave it, and origin its host from ?ns=.
	name, origin string
}

// registryHandler answers a request, or returns the error to answer it with.
type registryHandler func(http.ResponseWriter, registryRequest) error

func (s *Server) registry(handle registryHandler) siteHandler {
	return func(site *site, w http.ResponseWriter, r *http.Request) {
		announceRegistry(w)
		lookup, cancel := context.WithTimeout(r.Context(), s.config.IndexWait)
		defer cancel()
		request := registryRequest{Request: r, catalog: site.registry, lookup: lookup, name: mux.Vars(r)["name"]}
		if origin := r.URL.Query().Get("ns"); origin != r.Host {
			request.origin = origin
		}
		err := site.registryVerified()
		if err == nil {
			err = handle(w, request)
		}
		if err != nil {
			writeRegistryError(w, asRegistryError(err))
		}
	}
}

func announceRegistry(w http.ResponseWriter) {
	w.Header().Set("Docker-Distribution-Api-Version", "registry/2.0")
}

func (s *site) registryVerified() error {
	for _, gate := range s.gates {
		if err := gate.checksum.enforce(); err != nil {
			return &registryError{http.StatusServiceUnavailable, codeUnavailable, err.Error()}
		}
	}
	return nil
}

// repository returns the full name of the repository that is asked for.
func (r registryRequest) repository() (string, error) {
	repository, err := r.catalog.Resolve(r.lookup, r.name, r.origin)
	return repository, unknownAs(codeNameUnknown, err)
}

func servePing(w http.ResponseWriter, _ registryRequest) error {
	writeJSON(w, http.StatusOK, struct{}{})
	return nil
}

func refuseUnsupported(w http.ResponseWriter, r registryRequest) error {
	if isRead(r.Request) {
		return &registryError{http.StatusNotFound, codeUnsupported, "the registry has no such route"}
	}
	w.Header().Set("Allow", strings.Join(readMethods, ", "))
	return &registryError{http.StatusMethodNotAllowed, codeUnsupported, "this registry is read-only; add images with `isotool serve --extra`"}
}

func (s *Server) serveManifest(w http.ResponseWriter, r registryRequest) error {
	reference, separator := mux.Vars(r.Request)["reference"], ":"
	if strings.Contains(reference, ":") {
		separator = "@"
	}
	manifest, err := s.openManifest(r, reference)
	if err != nil {
		if asRegistryError(err).status == http.StatusNotFound {
			s.recordMiss(r.Request, strings.TrimPrefix(r.origin+"/"+r.name, "/")+separator+reference)
		}
		return err
	}
	defer manifest.Close()
	s.sendBlob(w, r.Request, manifest, manifest.MediaType)
	return nil
}

func (s *Server) openManifest(r registryRequest, reference string) (*repo.Blob, error) {
	var wanted digest.Digest
	if strings.Contains(reference, ":") {
		var err error
		if wanted, err = parseDigest(reference); err != nil {
			return nil, err
		}
	}
	repository, err := r.repository()
	if err != nil {
		return nil, err
	}
	if wanted == "" {
		image, err := r.catalog.Image(r.lookup, repository+":"+reference)
		if err != nil {
			return nil, unknownAs(codeManifestUnknown, err)
		}
		if wanted = image.Manifest.Digest; s.config.OriginalLayers {
			wanted = image.OriginalManifest.Digest
		}
	}
	manifest, err := r.catalog.OpenBlob(r.lookup, repository, wanted)
	if err != nil {
		return nil, unknownAs(codeManifestUnknown, err)
	}
	if manifest.MediaType == "" {
		return nil, errors.Join(&registryError{http.StatusNotFound, codeManifestUnknown, wanted.String() + " is not a manifest"}, manifest.Close())
	}
	return manifest, nil
}

func (s *Server) serveBlob(w http.ResponseWriter, r registryRequest) error {
	wanted, err := parseDigest(mux.Vars(r.Request)["digest"])
	if err != nil {
		return err
	}
	repository, err := r.repository()
	if err != nil {
		return err
	}
	blob, err := r.catalog.OpenBlob(r.lookup, repository, wanted)
	if err != nil {
		return unknownAs(codeBlobUnknown, err)
	}
	defer blob.Close()
	s.sendBlob(w, r.Request, blob, "application/octet-stream")
	return nil
}

func (s *Server) sendBlob(w http.ResponseWriter, r *http.Request, blob *repo.Blob, mediaType string) {
	w.Header().Set("Content-Type", mediaType)
	w.Header().Set("Content-Security-Policy", "sandbox") // a manifest's type comes from the archive
	w.Header().Set("Docker-Content-Digest", blob.Digest.String())
	w.Header().Set("ETag", `"`+blob.Digest.String()+`"`)
	// No registry client asks for several ranges, and each could mean decoding a layer again.
	if strings.Contains(r.Header.Get("Range"), ",") {
		r = r.Clone(r.Context())
		r.Header.Del("Range")
	}
	s.serveContent(w, r, time.Time{}, blob)
}

func parseDigest(text string) (digest.Digest, error) {
	parsed, err := digest.Parse(text)
	if err != nil {
		return "", &registryError{http.StatusBadRequest, codeDigestInvalid, err.Error()}
	}
	return parsed, nil
}
