package api

import (
	"net/http"
	"slices"

	"github.com/harvester-upgrade-repo/upgrade-repo/internal/upgradepath"
	"github.com/harvester-upgrade-repo/upgrade-repo/preload"
	"github.com/harvester-upgrade-repo/upgrade-repo/server/internal/endpoint"
	"github.com/harvester-upgrade-repo/upgrade-repo/server/internal/respond"
)

// UpgradePath gives the whole way from the version ?from= to the release, over the older releases
// that are served too. It does not start indexing.
func (h *Handler) UpgradePath(w http.ResponseWriter, r *http.Request) {
	query := r.URL.Query()
	if !query.Has("from") {
		writeUpgradeError(w, r, errNoFrom)
		return
	}
	newestFirst := h.AllEndpoints.Prefixed
	own := slices.IndexFunc(newestFirst, func(e *endpoint.Endpoint) bool { return e.Name == h.Endpoint.Name })
	var releases []upgradepath.Release
	for _, e := range newestFirst[own:] {
		releases = append(releases, upgradepath.Release{Source: e.Prefix, Info: e.Release.Info(), Fault: e.FilesReady(r.Context()), Catalog: new(e.Catalog.Images())})
	}
	cluster := preload.Cluster{Version: query.Get("from"), Architecture: query.Get("arch")}
	respond.JSON(w, http.StatusOK, upgradepath.Plan(cluster, releases))
}
