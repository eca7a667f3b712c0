package registry

import (
	"fmt"
	"net/http"
	"slices"
	"strconv"

	"github.com/google/go-containerregistry/pkg/v1/remote/transport"

	"github.com/harvester-upgrade-repo/upgrade-repo/server/internal/respond"
)

type tagList struct {
	Name string   `json:"name"`
	Tags []string `json:"tags"`
}

type repositoryList struct {
	Repositories []string `json:"repositories"`
}

func (h *Handler) serveTags(w http.ResponseWriter, r request) error {
	repository, err := r.repository()
	if err != nil {
		return err
	}
	all, err := r.catalog.Tags(r.lookupCtx, repository)
	if err != nil {
		return err
	}
	tags, err := h.paginate(w, r.Request, all)
	if err == nil {
		respond.JSON(w, http.StatusOK, tagList{Name: r.name, Tags: tags})
	}
	return err
}

func (h *Handler) serveRepositories(w http.ResponseWriter, r request) error {
	all, err := r.catalog.Repositories(r.lookupCtx)
	if err != nil {
		return err
	}
	repositories, err := h.paginate(w, r.Request, all)
	if err == nil {
		respond.JSON(w, http.StatusOK, repositoryList{repositories})
	}
	return err
}

// paginate applies ?last= and ?n= to sorted items, and links to the next page if there is one.
func (h *Handler) paginate(w http.ResponseWriter, r *http.Request, items []string) ([]string, error) {
	query := r.URL.Query()
	start, found := slices.BinarySearch(items, query.Get("last"))
	if found {
		start++
	}
	items = append([]string{}, items[start:]...)
	if query.Get("n") == "" {
		return items, nil
	}
	n, err := strconv.Atoi(query.Get("n"))
	if err != nil || n < 0 {
		return nil, newError(http.StatusBadRequest, transport.UnsupportedErrorCode, "n must be a whole number, 0 or more")
	}
	if n >= len(items) {
		return items, nil
	}
	if n > 0 {
		query.Set("last", items[n-1])
		// The link has the whole path, because some clients do not resolve a relative one.
		w.Header().Set("Link", fmt.Sprintf(`<%s?%s>; rel="next"`, h.LinkPrefix+r.URL.EscapedPath(), query.Encode()))
	}
	return items[:n], nil
}
