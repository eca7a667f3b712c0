package extras

import (
	"archive/tar"
	"bytes"
	"fmt"
	"io"
	"os"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/klauspost/compress/gzip"
	"go.yaml.in/yaml/v3"
)

const (
	// maxChartSize bounds a packaged chart, which is kept in memory. Most are under 1 MiB.
	maxChartSize     = 20 << 20
	maxUnpackedSize  = 100 << 20
	maxChartYAMLSize = 1 << 20
)

// Chart is a packaged Helm chart.
type Chart struct {
	Name    string `yaml:"name"`
	Version string `yaml:"version"`
	// OtherFields holds the rest of Chart.yaml.
	OtherFields map[string]yaml.Node `yaml:",inline"`

	// Package and Modified are the content and the time of the .tgz file.
	Package  []byte    `yaml:"-"`
	Modified time.Time `yaml:"-"`
}

// FileName is the name that `helm package` gives the chart's file.
func (c Chart) FileName() string { return path.Base(c.Name + "-" + c.Version + ".tgz") }

// readChart tells a chart by its content, since image archives can end in .tgz too.
func readChart(file string) (chart Chart, isChart bool, err error) {
	info, err := os.Stat(file)
	if err != nil || info.IsDir() || info.Size() > maxChartSize {
		return Chart{}, false, err
	}
	packaged, err := os.ReadFile(file)
	if err != nil {
		return Chart{}, false, err
	}
	chartYAML := findChartYAML(packaged)
	if chartYAML == nil {
		return Chart{}, false, nil
	}
	if err := yaml.Unmarshal(chartYAML, &chart); err != nil || chart.Name == "" || chart.Version == "" {
		return Chart{}, true, fmt.Errorf("%s: its Chart.yaml gives no name and version; package it again with `helm package`", file)
	}
	chart.Package, chart.Modified = packaged, info.ModTime()
	return chart, true, nil
}

// findChartYAML returns the top-level chart's Chart.yaml, or nil if packaged is not a chart.
func findChartYAML(packaged []byte) []byte {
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
			// A read error leaves truncated text, which the caller reports when it parses it.
			text, _ := io.ReadAll(io.LimitReader(archive, maxChartYAMLSize))
			return text
		}
	}
}

// addChart ignores a second copy of a chart, and refuses different content under the same name and version.
func (s *Set) addChart(file string, chart Chart) error {
	i := slices.IndexFunc(s.Charts, func(known Chart) bool { return known.FileName() == chart.FileName() })
	if i < 0 {
		s.Charts = append(s.Charts, chart)
	} else if !bytes.Equal(s.Charts[i].Package, chart.Package) {
		return fmt.Errorf("%s: a different file also holds the chart %s %s; give only one of them", file, chart.Name, chart.Version)
	}
	return nil
}
