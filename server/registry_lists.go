package server

import (
	"fmt"
	"net/http"
	"slices"
	"strconv"
)

type tagList struct {
	Name string   `json:"name"`
	Tags []string `json:"tags"`
}

type repositoryList struct {
	Repositories []string `json:"repositories"`
}

func serveTags(w http.ResponseWriter, r registryRequest) error {
	repository, err := r.repository()
	if err != nil {
		return err
	}
	all, err := r.catalog.Tags(r.lookup, repository)
	if err != nil {
		return err
	}
	tags, err := page(w, r.Request, all)
	if err == nil {
		writeJSON(w, http.StatusOK, tagList{Name: r.name, Tags: tags})
	}
	return err
}

func serveRepositories(w http.ResponseWriter, r registryRequest) error {
	all, err := r.catalog.Repositories(r.lookup)
	if err != nil {
		return err
	}
	repositories, err := page(w, r.Request, all)
	if err == nil {
		writeJSON(w, http.StatusOK, repositoryList{repositories})
	}
	return err
}

// page applies ?last= and ?n= to sorted items, and links to the next page if there is one.
func page(w http.ResponseWriter, r *http.Request, items []string) ([]string, error) {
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
		return nil, &registryError{http.StatusBadRequest, codeUnsupported, "n must be a whole number, 0 or more"}
	}
	if n >= len(items) {
		return items, nil
	}
	if n > 0 {
		query.Set("last", items[n-1])
		w.Header().Set("Link", fmt.Sprintf(`<%s?%s>; rel="next"`, r.URL.EscapedPath(), query.Encode()))
	}
	return items[:n], nil
}
