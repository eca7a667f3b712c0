package server

import (
	"net/http"

	"github.com/harvester-upgrade-repo/upgrade-repo/isotool"
	"github.com/harvester-upgrade-repo/upgrade-repo/repo/api"
)

func serveRelease(site *site, w http.ResponseWriter, _ *http.Request) {
	writeJSON(w, http.StatusOK, site.release.Info())
}

func serveImages(site *site, w http.ResponseWriter, _ *http.Request) {
	site.catalog.Start()
	writeJSON(w, http.StatusOK, site.catalog.Images())
}

func (s *Server) serveMisses(_ *site, w http.ResponseWriter, _ *http.Request) {
	writeJSON(w, http.StatusOK, s.misses.list())
}

func (s *Server) serveStatus(site *site, w http.ResponseWriter, r *http.Request) {
	status := api.Status{
		ServerVersion: s.config.Version,
		Source:        api.SourceStatus{Name: site.release.Source().Name()},
		Checksum:      site.checksumStatus(),
		Cache:         api.CacheStatus{Dir: s.CacheDir()},
		Archives:      site.catalog.Status(),
		Releases:      s.Releases(),
		NeedsPassword: s.config.HtpasswdFile != "",
	}
	if s.config.ExternalURL != nil {
		status.ExternalURL = isotool.RedactURL(s.config.ExternalURL.String())
	}
	if err := site.release.Source().Check(r.Context()); err != nil {
		status.Source.Error = err.Error()
	}
	for _, archive := range status.Archives {
		status.Cache.Bytes += archive.CacheBytes
	}
	status.FilesReady = status.Source.Error == "" && site.checksum.enforce() == nil
	status.RegistryReady = status.FilesReady && site.registryVerified() == nil && allIndexed(site.registry.Status()) == nil
	writeJSON(w, http.StatusOK, status)
}
