package api

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"time"

	"github.com/harvester-upgrade-repo/upgrade-repo/internal/textfile"
	"github.com/harvester-upgrade-repo/upgrade-repo/preload"
	repoapi "github.com/harvester-upgrade-repo/upgrade-repo/repo/api"
	"github.com/harvester-upgrade-repo/upgrade-repo/server/internal/respond"
)

// MaxRequestBody is the size limit of a request for a preload plan.
const MaxRequestBody = 4 << 20

const bodyTimeout = 30 * time.Second

// PreloadPlan tells what a node would have to fetch, given the images and layers that it has.
func (h *Handler) PreloadPlan(w http.ResponseWriter, r *http.Request) {
	request, err := readPreloadRequest(w, r)
	if _, tooLarge := errors.AsType[*http.MaxBytesError](err); tooLarge {
		respond.Error(w, r, http.StatusRequestEntityTooLarge, fmt.Sprintf("the body is over %d MiB; send only image names and IDs", MaxRequestBody>>20))
		return
	} else if err != nil {
		respond.Error(w, r, http.StatusBadRequest, `the body is not JSON of the form {"images": [{"name": ...}], "layers": [...]}: `+err.Error())
		return
	}
	ctx, cancel := context.WithTimeout(r.Context(), h.IndexWait)
	defer cancel()
	_ = h.Endpoint.Catalog.Wait(ctx) // Pending and failed archives are reported below, from the catalog.
	catalog := h.Endpoint.Catalog.Images()
	if !catalog.Complete {
		respond.Error(w, r, http.StatusServiceUnavailable, "the archives are still being indexed; try again shortly")
		return
	}
	wanted, err := preload.WantedImages(h.Endpoint.Release.Info(), catalog)
	if err == nil {
		err = wanted.Err()
	}
	if err != nil {
		respond.Error(w, r, http.StatusConflict, err.Error())
		return
	}
	plan, err := preload.PlanRequest(wanted, request)
	if err != nil {
		respond.Error(w, r, http.StatusBadRequest, err.Error())
		return
	}
	respond.JSON(w, http.StatusOK, plan)
}

// readPreloadRequest refuses unknown fields, because a misspelt field would be ignored and the
// plan would then be that of an empty node.
func readPreloadRequest(w http.ResponseWriter, r *http.Request) (request repoapi.PreloadRequest, err error) {
	controller := http.NewResponseController(w)
	_ = controller.SetReadDeadline(time.Now().Add(bodyTimeout)) // Not every ResponseWriter supports deadlines.
	body, err := io.ReadAll(http.MaxBytesReader(w, r.Body, MaxRequestBody))
	if err != nil {
		return request, err
	}
	_ = controller.SetReadDeadline(time.Time{})
	// Files that PowerShell writes start with a byte order mark, which encoding/json refuses.
	text, err := textfile.DecodeExact(body)
	if err != nil {
		return request, err
	}
	decoder := json.NewDecoder(strings.NewReader(text))
	decoder.DisallowUnknownFields()
	if err := decoder.Decode(&request); err != nil {
		return request, err
	}
	if decoder.More() {
		return request, errors.New("there is more text after the first JSON value")
	}
	return request, nil
}
