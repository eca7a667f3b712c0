package server

import (
	"cmp"
	"io"
	"io/fs"
	"net/http"
	"net/url"
	"path"
	"path/filepath"
	"strings"

	"github.com/gorilla/mux"

	"github.com/harvester-upgrade-repo/upgrade-repo/metadata"
	"github.com/harvester-upgrade-repo/upgrade-repo/repo/api"
)

// isoName is the ISO's name under /iso/, or "" for a source that is a directory.
func (s *site) isoName() string {
	source, info := s.release.Source(), s.release.Info()
	if source.VolumeSize() == 0 {
		return ""
	}
	if own := path.Base(filepath.ToSlash(source.Name())); strings.HasSuffix(own, ".iso") {
		return urlSafe(own)
	}
	return urlSafe("harvester-"+info.Version()+"-"+cmp.Or(info.Architecture, string(info.Kind))) + ".iso"
}

func (s *Server) serveISO(asked *site, w http.ResponseWriter, r *http.Request) {
	for _, site := range asked.gates {
		if site.isoName() == mux.Vars(r)["name"] {
			verified(s.serveImage)(site, w, r)
			return
		}
	}
	refuse(w, r, http.StatusNotFound, "no such ISO; /api/v1/status lists those here")
}

func (s *Server) serveImage(site *site, w http.ResponseWriter, r *http.Request) {
	file, err := site.release.Source().OpenImage(r.Context())
	var info fs.FileInfo
	if err == nil {
		defer file.Close()
		info, err = file.Stat()
	}
	if err != nil {
		s.refuseFile(w, r, err)
		return
	}
	// Padding past the bytes that matched is left off, so that the download has that sum too.
	size := info.Size()
	if site.checksum.expected != "" {
		size = site.checksum.sum.Length
	}
	setFileHeaders(w, site.isoName(), info.ModTime(), size)
	s.serveContent(w, r, info.ModTime(), prefix{io.NewSectionReader(file, 0, size), file})
}

// serveVersion answers with a Version that points at the ISO. It waits for the ISO's hash.
func (s *Server) serveVersion(site *site, w http.ResponseWriter, r *http.Request) {
	switch {
	case site.isoName() == "":
		refuse(w, r, http.StatusNotFound, "this release is served from a directory, and a Version needs the ISO; serve that instead")
		return
	case site.release.Info().Kind == api.KindNetInstall:
		refuse(w, r, http.StatusConflict, "a cluster cannot upgrade from a net-install ISO; serve the full one")
		return
	}
	manifest, err := s.renderVersion(site, r)
	if err != nil {
		refuse(w, r, http.StatusServiceUnavailable, err.Error())
		return
	}
	w.Header().Set("Content-Type", "text/plain; charset=utf-8")
	_, _ = w.Write(manifest) // a client that has gone needs no answer
}

func (s *Server) renderVersion(site *site, r *http.Request) ([]byte, error) {
	if err := s.awaitHash(r.Context(), site); err != nil {
		return nil, err
	}
	releaseFile, err := site.release.Source().Stat(metadata.ReleasePath)
	if err != nil {
		return nil, err
	}
	return metadata.Version{
		Name:                 site.release.Version(),
		Namespace:            metadata.VersionNamespace,
		ISOURL:               s.baseURL(r).JoinPath(site.prefix, "iso", site.isoName()).String(),
		ISOChecksum:          site.checksum.sum.Hex,
		ReleaseDate:          releaseFile.ModTime().UTC().Format("20060102"),
		MinUpgradableVersion: site.release.Metadata().MinUpgradableVersion(),
	}.Render()
}

// baseURL is the server's address as the client knows it.
func (s *Server) baseURL(r *http.Request) *url.URL {
	switch {
	case s.config.ExternalURL != nil:
		return s.config.ExternalURL
	case r.TLS != nil:
		return &url.URL{Scheme: "https", Host: r.Host}
	default:
		return &url.URL{Scheme: "http", Host: r.Host}
	}
}
