// Package charts is a small Helm chart repository.
package charts

import (
	"archive/tar"
	"bytes"
	"crypto/sha256"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"path"
	"strings"
	"time"

	"github.com/klauspost/compress/gzip"
	"go.yaml.in/yaml/v3"
)

const (
	// MaxChartSize bounds a packaged chart, which is kept in memory. Most are under 1 MiB.
	MaxChartSize    = 20 << 20
	maxUnpackedSize = 100 << 20
	maxMetadataSize = 1 << 20
)

// Repository serves index.yaml and the charts that it names. Add every chart before serving.
type Repository struct {
	index    index
	packages map[string][]byte
}

type index struct {
	APIVersion string             `yaml:"apiVersion"`
	Entries    map[string][]entry `yaml:"entries"`
	Generated  time.Time          `yaml:"generated"`
}

// entry is a chart's Chart.yaml, and what an index adds to it.
type entry struct {
	Name    string               `yaml:"name"`
	Version string               `yaml:"version"`
	URLs    []string             `yaml:"urls"`
	Digest  string               `yaml:"digest"`
	Created time.Time            `yaml:"created"`
	Rest    map[string]yaml.Node `yaml:",inline"`
}

// Add adds the file if it is a packaged chart, and reports whether it was one.
func (r *Repository) Add(file string) (isChart bool, err error) {
	info, err := os.Stat(file)
	if err != nil || info.IsDir() || info.Size() > MaxChartSize {
		return false, err
	}
	packaged, err := os.ReadFile(file)
	if err != nil {
		return false, err
	}
	metadata := chartMetadata(packaged)
	if metadata == nil {
		return false, nil
	}
	var chart entry
	if err := yaml.Unmarshal(metadata, &chart); err != nil || chart.Name == "" || chart.Version == "" {
		return true, fmt.Errorf("%s: its Chart.yaml gives no name and version; package it again with `helm package`", file)
	}
	name := path.Base(chart.Name + "-" + chart.Version + ".tgz")
	if known, found := r.packages[name]; found {
		if !bytes.Equal(known, packaged) {
			return true, fmt.Errorf("%s: another file is already %s %s; give only one of them", file, chart.Name, chart.Version)
		}
		return true, nil
	}
	chart.URLs = []string{url.PathEscape(name)} // relative, so that it works behind any proxy
	chart.Digest, chart.Created = fmt.Sprintf("%x", sha256.Sum256(packaged)), info.ModTime().UTC()
	if r.packages == nil {
		r.packages, r.index.Entries = map[string][]byte{}, map[string][]entry{}
	}
	r.packages[name] = packaged
	r.index.Entries[chart.Name] = append(r.index.Entries[chart.Name], chart)
	if chart.Created.After(r.index.Generated) {
		r.index.Generated = chart.Created
	}
	return true, nil
}

// chartMetadata returns the top chart's Chart.yaml, or nil if packaged is no chart.
func chartMetadata(packaged []byte) []byte {
	plain, err := gzip.NewReader(bytes.NewReader(packaged))
	if err != nil {
		return nil
	}
	archive := tar.NewReader(io.LimitReader(plain, maxUnpackedSize))
	for {
		header, err := archive.Next()
		if err != nil {
			return nil
		}
		if _, file, _ := strings.Cut(path.Clean(header.Name), "/"); file == "Chart.yaml" {
			metadata, _ := io.ReadAll(io.LimitReader(archive, maxMetadataSize)) // a cut one fails to parse
			return metadata
		}
	}
}

// Len is the number of charts.
func (r *Repository) Len() int { return len(r.packages) }

// Serve answers a request for a file of the repository; the empty name is the index.
func (r *Repository) Serve(w http.ResponseWriter, request *http.Request, name string) {
	content, mediaType := r.packages[name], "application/gzip"
	if name == "" || name == "index.yaml" {
		listing := r.index
		listing.APIVersion, mediaType = "v1", "text/plain; charset=utf-8"
		var err error
		if content, err = yaml.Marshal(listing); err != nil {
			http.Error(w, err.Error(), http.StatusInternalServerError)
			return
		}
	}
	if content == nil {
		http.Error(w, "no such chart; index.yaml lists those here", http.StatusNotFound)
		return
	}
	w.Header().Set("Content-Type", mediaType)
	http.ServeContent(w, request, "", time.Time{}, bytes.NewReader(content))
}
