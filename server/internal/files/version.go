package files

import (
	"net/http"
	"net/url"

	"github.com/harvester-upgrade-repo/upgrade-repo/metadata"
	"github.com/harvester-upgrade-repo/upgrade-repo/repo/api"
	"github.com/harvester-upgrade-repo/upgrade-repo/server/internal/endpoint"
	"github.com/harvester-upgrade-repo/upgrade-repo/server/internal/respond"
)

// Version serves a Harvester Version manifest that points at the ISO. It waits for the ISO's SHA-512.
func (h Handler) Version(w http.ResponseWriter, r *http.Request) {
	switch {
	case h.Endpoint.Release == nil:
		respond.Error(w, r, http.StatusServiceUnavailable, endpoint.ErrNoRelease.Error())
		return
	case h.Endpoint.ISOName == "":
		respond.Error(w, r, http.StatusNotFound, "this release is served from a directory, but a Version must point at an ISO; serve the ISO instead")
		return
	case h.Endpoint.Release.Info().Kind == api.KindNetInstall:
		respond.Error(w, r, http.StatusConflict, "a cluster cannot upgrade from a net-install ISO; serve the full ISO")
		return
	}
	manifest, err := h.renderVersion(r)
	if err != nil {
		respond.Error(w, r, http.StatusServiceUnavailable, err.Error())
		return
	}
	w.Header().Set("Content-Type", "text/plain; charset=utf-8")
	_, _ = w.Write(manifest) // This fails only if the client has disconnected.
}

func (h Handler) renderVersion(r *http.Request) ([]byte, error) {
	e := h.Endpoint
	sum, err := e.Checksum.Sum(r.Context())
	if err != nil {
		return nil, err
	}
	releaseFile, err := e.Release.Source().Stat(metadata.ReleasePath)
	if err != nil {
		return nil, err
	}
	return metadata.Version{
		Name:                 e.Release.Version(),
		Namespace:            metadata.VersionNamespace,
		ISOURL:               h.baseURL(r).JoinPath(e.Prefix, "iso", e.ISOName).String(),
		ISOChecksum:          sum.Hex,
		ReleaseDate:          releaseFile.ModTime().UTC().Format("20060102"),
		MinUpgradableVersion: e.Release.Metadata().MinUpgradableVersion(),
	}.Render()
}

// baseURL is the address by which the client reaches the server.
func (h Handler) baseURL(r *http.Request) *url.URL {
	switch {
	case h.ExternalURL != nil:
		return h.ExternalURL
	case r.TLS != nil:
		return &url.URL{Scheme: "https", Host: r.Host}
	default:
		return &url.URL{Scheme: "http", Host: r.Host}
	}
}
