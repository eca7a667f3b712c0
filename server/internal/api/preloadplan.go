package api

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/harvester-upgrade-repo/upgrade-repo/internal/textfile"
	"github.com/harvester-upgrade-repo/upgrade-repo/preload"
	repoapi "github.com/harvester-upgrade-repo/upgrade-repo/repo/api"
	"github.com/harvester-upgrade-repo/upgrade-repo/server/internal/respond"
)

// MaxRequestBody is the size limit of a request for a preload plan.
const MaxRequestBody = 4 << 20

const (
	bodyTimeout = 30 * time.Second
	// A request may hold ownBodySize bytes of body. What it holds beyond that counts against largeBodies.
	ownBodySize = 256 << 10
)

// These bound the memory of all requests in the process. No client is waited for while it holds
// decoding, which counts bytes of JSON. Those take up to 40 times their size once they are decoded.
var (
	largeBodies = semaphore.NewWeighted(12 * MaxRequestBody)
	decoding    = semaphore.NewWeighted(MaxRequestBody)
)

var (
	errBusy     = errors.New("the server is busy with other large requests; try again shortly")
	errIndexing = errors.New("the archives are still being indexed; try again shortly")
)

// PreloadPlan tells what a node would have to fetch, given the images and layers that it has.
func (h *Handler) PreloadPlan(w http.ResponseWriter, r *http.Request) {
	body, release, err := readBody(w, r)
	defer release()
	if _, tooLarge := errors.AsType[*http.MaxBytesError](err); tooLarge {
		respond.Error(w, r, http.StatusRequestEntityTooLarge, fmt.Sprintf("the body is over %d MiB; send only image names and IDs", MaxRequestBody>>20))
		return
	} else if errors.Is(err, errBusy) {
		respond.Error(w, r, http.StatusServiceUnavailable, err.Error())
		return
	} else if err != nil {
		respond.Error(w, r, http.StatusBadRequest, malformed(err).Error())
		return
	}
	plan, status, err := h.plan(r.Context(), body)
	if errors.Is(err, errIndexing) {
		ctx, cancel := context.WithTimeout(r.Context(), h.IndexWait)
		defer cancel()
		_ = h.Endpoint.Catalog.Wait(ctx) // plan reports the archives that are pending or have failed.
		plan, status, err = h.plan(r.Context(), body)
	}
	if err != nil {
		respond.Error(w, r, status, err.Error())
		return
	}
	respond.JSON(w, status, plan)
}

// plan answers a body from what is indexed now.
func (h *Handler) plan(ctx context.Context, body []byte) (plan repoapi.PreloadPlan, status int, err error) {
	if err := decoding.Acquire(ctx, int64(len(body))); err != nil {
		return plan, http.StatusServiceUnavailable, err
	}
	defer decoding.Release(int64(len(body)))
	request, err := decodePreloadRequest(body)
	if err != nil {
		return plan, http.StatusBadRequest, malformed(err)
	}
	catalog := h.Endpoint.Catalog.Images()
	if !catalog.Complete {
		return plan, http.StatusServiceUnavailable, errIndexing
	}
	wanted, err := preload.WantedImages(h.Endpoint.Release.Info(), catalog)
	if err == nil {
		err = wanted.Err()
	}
	if err != nil {
		return plan, http.StatusConflict, err
	}
	if plan, err = preload.PlanRequest(wanted, request); err != nil {
		return plan, http.StatusBadRequest, err
	}
	return plan, http.StatusOK, nil
}

func malformed(err error) error {
	return fmt.Errorf(`the body is not JSON of the form {"images": [{"name": ...}], "layers": [...]}: %w`, err)
}

// readBody returns the body, and a function that frees its share of largeBodies.
func readBody(w http.ResponseWriter, r *http.Request) (body []byte, release func(), err error) {
	controller := http.NewResponseController(w)
	_ = controller.SetReadDeadline(time.Now().Add(bodyTimeout)) // Not every ResponseWriter supports deadlines.
	limited, release := http.MaxBytesReader(w, r.Body, MaxRequestBody), func() {}
	if body, err = io.ReadAll(io.LimitReader(limited, ownBodySize)); len(body) == ownBodySize {
		if !largeBodies.TryAcquire(MaxRequestBody) {
			_, _ = io.Copy(io.Discard, limited) // A client that is still sending would not see the answer.
			return nil, release, errBusy
		}
		release = func() { largeBodies.Release(MaxRequestBody) }
		body, err = io.ReadAll(io.MultiReader(bytes.NewReader(body), limited))
	}
	if err == nil {
		_ = controller.SetReadDeadline(time.Time{})
	}
	return body, release, err
}

// decodePreloadRequest refuses unknown fields, because a misspelt field would be ignored and the
// plan would then be that of an empty node.
func decodePreloadRequest(body []byte) (request repoapi.PreloadRequest, err error) {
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
