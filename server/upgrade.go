package server

import (
	"bytes"
	"context"
	_ "embed"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"time"

	"github.com/harvester-upgrade-repo/upgrade-repo/metadata"
	"github.com/harvester-upgrade-repo/upgrade-repo/preload"
	"github.com/harvester-upgrade-repo/upgrade-repo/repo/api"
)

// MaxRequestBody bounds a node's description of itself. One of 1,000 images takes about 1 MiB.
const MaxRequestBody = 4 << 20

//go:embed openapi.yaml
var openAPI []byte

var errNoFrom = errors.New("add ?from=VERSION, the version that the cluster upgrades from")

func serveOpenAPI(_ *site, w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Content-Type", "application/yaml")
	http.ServeContent(w, r, "", time.Time{}, bytes.NewReader(openAPI))
}

func serveEligibility(site *site, w http.ResponseWriter, r *http.Request) {
	query := r.URL.Query()
	if !query.Has("from") {
		refusePlanning(w, r, errNoFrom)
		return
	}
	cluster := preload.Cluster{Version: query.Get("from"), Architecture: query.Get("arch")}
	writeJSON(w, http.StatusOK, preload.CheckEligibility(site.release.Info(), cluster))
}

func (s *Server) serveDiff(site *site, w http.ResponseWriter, r *http.Request) {
	to, err := site.side()
	if err != nil {
		refusePlanning(w, r, err)
		return
	}
	from, err := s.previousSide(site, r)
	if err != nil {
		refusePlanning(w, r, err)
		return
	}
	writeJSON(w, http.StatusOK, preload.Diff(from, to))
}

func (s *Server) serveCleanup(site *site, w http.ResponseWriter, r *http.Request) {
	var list api.Cleanup
	from, err := s.previousSide(site, r)
	if err == nil {
		list, err = preload.CleanupList(from, site.release.Info())
	}
	if err != nil {
		refusePlanning(w, r, err)
		return
	}
	writeJSON(w, http.StatusOK, list)
}

// previousSide prefers a release that is served too, which tells more than a list does.
func (s *Server) previousSide(site *site, r *http.Request) (preload.Side, error) {
	from, release := strings.TrimSpace(r.URL.Query().Get("from")), site.release.Info()
	if from == "" {
		return preload.Side{}, errNoFrom
	}
	for _, other := range s.sites {
		info := other.release.Info()
		if metadata.SameVersion(from, info.Version()) && info.Architecture == release.Architecture && other.checksum.enforce() == nil {
			if side, err := other.side(); err == nil {
				return side, nil
			}
		}
	}
	return preload.PreviousSide(release, from, site.release.Source())
}

// side describes the site's release, with its catalog if that is ready. It starts no index.
func (s *site) side() (preload.Side, error) {
	side, err := preload.ReleaseSide(s.release.Info())
	if wanted, _ := preload.WantedImages(s.release.Info(), s.catalog.Images()); wanted.Err() == nil {
		side.Images = wanted.Images
	}
	return side, err
}

func (s *Server) servePreloadPlan(site *site, w http.ResponseWriter, r *http.Request) {
	request, err := readPreloadRequest(w, r)
	if _, tooLarge := errors.AsType[*http.MaxBytesError](err); tooLarge {
		refuse(w, r, http.StatusRequestEntityTooLarge, fmt.Sprintf("the body is over %d MiB; send only image names and IDs", MaxRequestBody>>20))
		return
	} else if err != nil {
		refuse(w, r, http.StatusBadRequest, `the body is not JSON of the form {"images": [{"name": ...}], "layers": [...]}: `+err.Error())
		return
	}
	ctx, cancel := context.WithTimeout(r.Context(), s.config.IndexWait)
	defer cancel()
	_ = site.catalog.Wait(ctx) // the catalog says below what is pending and what has failed
	catalog := site.catalog.Images()
	if !catalog.Complete {
		refuse(w, r, http.StatusServiceUnavailable, "the archives are still being indexed; ask again")
		return
	}
	wanted, err := preload.WantedImages(site.release.Info(), catalog)
	if err == nil {
		err = wanted.Err()
	}
	if err != nil {
		refuse(w, r, http.StatusConflict, err.Error())
		return
	}
	plan, err := preload.PlanRequest(wanted, request)
	if err != nil {
		refuse(w, r, http.StatusBadRequest, err.Error())
		return
	}
	writeJSON(w, http.StatusOK, plan)
}

// readPreloadRequest refuses unknown fields: a misspelt one would plan for an empty node.
func readPreloadRequest(w http.ResponseWriter, r *http.Request) (request api.PreloadRequest, err error) {
	controller := http.NewResponseController(w)
	_ = controller.SetReadDeadline(time.Now().Add(requestTimeout)) // not every writer has deadlines
	body, err := io.ReadAll(http.MaxBytesReader(w, r.Body, MaxRequestBody))
	if err != nil {
		return request, err
	}
	_ = controller.SetReadDeadline(time.Time{})
	text, err := metadata.DecodeText(body)
	if err != nil {
		return request, err
	}
	decoder := json.NewDecoder(strings.NewReader(text))
	decoder.DisallowUnknownFields()
	if err := decoder.Decode(&request); err != nil {
		return request, err
	}
	if decoder.More() {
		return request, errors.New("there is more after the first value")
	}
	return request, nil
}

func refusePlanning(w http.ResponseWriter, r *http.Request, err error) {
	status := http.StatusInternalServerError
	switch {
	case errors.Is(err, errNoFrom):
		status = http.StatusBadRequest
	case errors.Is(err, metadata.ErrVersionNotListed):
		status = http.StatusNotFound
	case errors.Is(err, preload.ErrNetInstall), errors.Is(err, preload.ErrEmptyList), errors.Is(err, preload.ErrNewerRelease):
		status = http.StatusConflict
	}
	refuse(w, r, status, err.Error())
}
