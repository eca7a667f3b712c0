// Package charts serves the charts among the extras as a Helm chart repository.
package charts

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/gorilla/mux"
	"go.yaml.in/yaml/v3"

	"github.com/harvester-upgrade-repo/upgrade-repo/internal/extras"
)

// Repository serves index.yaml and the charts that it lists.
type Repository struct {
	index    index
	packages map[string][]byte
}

type index struct {
	APIVersion string             `yaml:"apiVersion"`
	Entries    map[string][]entry `yaml:"entries"`
	Generated  time.Time          `yaml:"generated"`
}

// entry is a chart's Chart.yaml with the fields that an index adds to it.
type entry struct {
	Name        string               `yaml:"name"`
	Version     string               `yaml:"version"`
	URLs        []string             `yaml:"urls"`
	Digest      string               `yaml:"digest"`
	Created     time.Time            `yaml:"created"`
	OtherFields map[string]yaml.Node `yaml:",inline"`
}

// NewRepository returns a repository of the given charts.
func NewRepository(charts []extras.Chart) *Repository {
	r := &Repository{index: index{APIVersion: "v1", Entries: map[string][]entry{}}, packages: map[string][]byte{}}
	for _, chart := range charts {
		listed := newEntry(chart)
		r.packages[chart.FileName()] = chart.Package
		r.index.Entries[chart.Name] = append(r.index.Entries[chart.Name], listed)
		if listed.Created.After(r.index.Generated) {
			r.index.Generated = listed.Created
		}
	}
	return r
}

func newEntry(chart extras.Chart) entry {
	// The index sets these fields itself, and the YAML encoder panics on a repeated key.
	other := maps.Clone(chart.OtherFields)
	for _, key := range []string{"urls", "digest", "created"} {
		delete(other, key)
	}
	return entry{
		Name:        chart.Name,
		Version:     chart.Version,
		URLs:        []string{url.PathEscape(chart.FileName())}, // A relative URL works behind any proxy.
		Digest:      fmt.Sprintf("%x", sha256.Sum256(chart.Package)),
		Created:     chart.Modified.UTC(),
		OtherFields: other,
	}
}

// Serve serves the file that has the route's {name}. The empty name stands for the index.
func (r *Repository) Serve(w http.ResponseWriter, request *http.Request) {
	name := strings.TrimPrefix(mux.Vars(request)["name"], "/")
	content, mediaType := r.packages[name], "application/gzip"
	if name == "" || name == "index.yaml" {
		mediaType = "text/plain; charset=utf-8"
		var err error
		if content, err = yaml.Marshal(r.index); err != nil {
			http.Error(w, err.Error(), http.StatusInternalServerError)
			return
		}
	}
	if content == nil {
		http.Error(w, "no such chart; index.yaml lists the charts on this server", http.StatusNotFound)
		return
	}
	w.Header().Set("Content-Type", mediaType)
	http.ServeContent(w, request, "", time.Time{}, bytes.NewReader(content))
}
