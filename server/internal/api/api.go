// Package api answers the JSON API under /api/v1. The documents are the types of repo/api, and
// server/openapi.yaml describes the routes.
package api

import (
	"errors"
	"log/slog"
	"net/http"
	"net/url"
	"slices"
	"time"

	"github.com/harvester-upgrade-repo/upgrade-repo/isotool"
	"github.com/harvester-upgrade-repo/upgrade-repo/isotool/httpio"
	"github.com/harvester-upgrade-repo/upgrade-repo/repo"
	repoapi "github.com/harvester-upgrade-repo/upgrade-repo/repo/api"
	"github.com/harvester-upgrade-repo/upgrade-repo/server/internal/activity"
	"github.com/harvester-upgrade-repo/upgrade-repo/server/internal/endpoint"
	"github.com/harvester-upgrade-repo/upgrade-repo/server/internal/registry"
	"github.com/harvester-upgrade-repo/upgrade-repo/server/internal/respond"
)

// Handler answers the API of one endpoint.
type Handler struct {
	Endpoint *endpoint.Endpoint
	// AllEndpoints lets the status list the other releases, and a diff use one of them.
	AllEndpoints endpoint.Set
	Settings     Settings
	// Sources has the state of each ISO and extra, and Skipped a warning for each other file beside them.
	Sources []repoapi.SourceFile
	Skipped []string
	Indexer *repo.Indexer
	// IndexWait is how long a preload plan may wait for the archives to be indexed.
	IndexWait      time.Duration
	MissRecord     *registry.Misses
	ActivityRecord *activity.Record
	Log            *slog.Logger
}

// Settings are the parts of the server's configuration that the status shows.
type Settings struct {
	ServerVersion string
	ExternalURL   *url.URL
	NeedsPassword bool
}

// Release describes the release from its metadata alone.
func (h *Handler) Release(w http.ResponseWriter, _ *http.Request) {
	respond.JSON(w, http.StatusOK, h.Endpoint.Release.Info())
}

// Images lists the images that have been indexed so far, and starts a lazy index.
func (h *Handler) Images(w http.ResponseWriter, _ *http.Request) {
	h.Endpoint.Catalog.Start()
	respond.JSON(w, http.StatusOK, h.Endpoint.Catalog.Images())
}

// Misses lists the images that were asked for and not found.
func (h *Handler) Misses(w http.ResponseWriter, _ *http.Request) {
	respond.JSON(w, http.StatusOK, h.MissRecord.List())
}

// Activity lists the clients and their transfers.
func (h *Handler) Activity(w http.ResponseWriter, _ *http.Request) {
	respond.JSON(w, http.StatusOK, h.ActivityRecord.Snapshot())
}

// Status reports the state of the source, the checksum and the indexes.
func (h *Handler) Status(w http.ResponseWriter, r *http.Request) {
	e, damage := h.Endpoint, h.Indexer.Damage()
	status := repoapi.Status{
		ServerVersion: h.Settings.ServerVersion,
		Checksum:      repoapi.ChecksumStatus{State: repoapi.ChecksumUnchecked},
		Cache:         repoapi.CacheStatus{Dir: h.Indexer.CacheDir(), Repairs: damage.InCache, LastDamage: damage.LastInCache},
		Archives:      e.Catalog.Status(),
		Releases:      h.AllEndpoints.Describe(),
		Sources:       h.Sources,
		NeedsPassword: h.Settings.NeedsPassword,
		Warnings:      slices.Concat(h.Skipped, e.Catalog.Warnings()),
	}
	if e.Release != nil {
		status.Source.Name, status.Checksum = e.Release.Source().Name(), e.Checksum.Status()
	}
	for _, file := range h.Sources {
		if problem := file.Problem(); problem != "" {
			status.Warnings = append(status.Warnings, problem)
		}
	}
	if h.Settings.ExternalURL != nil {
		status.ExternalURL = httpio.RedactURL(h.Settings.ExternalURL.String())
	}
	health := e.Health(r.Context())
	if health.Source != nil {
		status.Source.Error = health.Source.Error()
	}
	if errors.Is(health.Source, isotool.ErrChanged) && status.Checksum.State != repoapi.ChecksumMismatch {
		// The sum is that of bytes which are no longer there.
		status.Checksum.State, status.Checksum.Actual = repoapi.ChecksumUnchecked, ""
	}
	for _, err := range health.Unreadable {
		status.Unreadable = append(status.Unreadable, err.Error())
	}
	for _, archive := range e.RegistryCatalog.Status() {
		if archive.Damage != "" {
			status.Unreadable = append(status.Unreadable, archive.Damage)
		}
	}
	for _, archive := range status.Archives {
		status.Cache.Bytes += archive.CacheBytes
	}
	status.FilesReady = status.Source.Error == "" && e.Verified() == nil
	status.RegistryReady = health.Registry == nil
	respond.JSON(w, http.StatusOK, status)
}
