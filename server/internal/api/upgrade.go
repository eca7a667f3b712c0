package api

import (
	"errors"
	"net/http"
	"strings"

	"github.com/harvester-upgrade-repo/upgrade-repo/metadata"
	"github.com/harvester-upgrade-repo/upgrade-repo/preload"
	"github.com/harvester-upgrade-repo/upgrade-repo/server/internal/endpoint"
	"github.com/harvester-upgrade-repo/upgrade-repo/server/internal/respond"
)

var errNoFrom = errors.New("add ?from=VERSION, the version that the cluster upgrades from")

// Eligibility tells whether a cluster on the version ?from= may upgrade to the release.
func (h *Handler) Eligibility(w http.ResponseWriter, r *http.Request) {
	query := r.URL.Query()
	if !query.Has("from") {
		writeUpgradeError(w, r, errNoFrom)
		return
	}
	cluster := preload.Cluster{Version: query.Get("from"), Architecture: query.Get("arch")}
	respond.JSON(w, http.StatusOK, preload.CheckEligibility(h.Endpoint.Release.Info(), cluster))
}

// Diff tells what changes between the version ?from= and the release.
func (h *Handler) Diff(w http.ResponseWriter, r *http.Request) {
	to, err := contentsOf(h.Endpoint)
	if err != nil {
		writeUpgradeError(w, r, err)
		return
	}
	from, err := h.earlierContents(r)
	if err != nil {
		writeUpgradeError(w, r, err)
		return
	}
	respond.JSON(w, http.StatusOK, preload.Diff(from, to))
}

// Cleanup lists the images that nodes may remove after an upgrade from the version ?from=.
func (h *Handler) Cleanup(w http.ResponseWriter, r *http.Request) {
	from, err := h.earlierContents(r)
	if err != nil {
		writeUpgradeError(w, r, err)
		return
	}
	list, err := preload.CleanupList(from, h.Endpoint.Release.Info())
	if err != nil {
		writeUpgradeError(w, r, err)
		return
	}
	respond.JSON(w, http.StatusOK, list)
}

// earlierContents describes the version ?from=. If that release is served too, it is used in
// place of the image list in the ISO, because it also gives component versions and sizes.
func (h *Handler) earlierContents(r *http.Request) (preload.ImageSet, error) {
	from, release := strings.TrimSpace(r.URL.Query().Get("from")), h.Endpoint.Release.Info()
	if from == "" {
		return preload.ImageSet{}, errNoFrom
	}
	for _, other := range h.AllEndpoints.Prefixed {
		info := other.Release.Info()
		if metadata.SameVersion(from, info.Version()) && info.Architecture == release.Architecture && other.Checksum.Err() == nil {
			if contents, err := contentsOf(other); err == nil {
				return contents, nil
			}
		}
	}
	return preload.PreviousImageSet(release, from, h.Endpoint.Release.Source())
}

// contentsOf describes an endpoint's release. It includes the layers only if the archives are
// already indexed, and does not start indexing.
func contentsOf(e *endpoint.Endpoint) (preload.ImageSet, error) {
	contents, err := preload.ReleaseImageSet(e.Release.Info())
	if wanted, _ := preload.WantedImages(e.Release.Info(), e.Catalog.Images()); wanted.Err() == nil {
		contents.Images = wanted.Images
	}
	return contents, err
}

func writeUpgradeError(w http.ResponseWriter, r *http.Request, err error) {
	status := http.StatusInternalServerError
	switch {
	case errors.Is(err, errNoFrom):
		status = http.StatusBadRequest
	case errors.Is(err, metadata.ErrVersionNotListed):
		status = http.StatusNotFound
	case errors.Is(err, preload.ErrNetInstall), errors.Is(err, preload.ErrEmptyList), errors.Is(err, preload.ErrNewerRelease):
		status = http.StatusConflict
	}
	respond.Error(w, r, status, err.Error())
}
