package extras

import (
	"archive/tar"
	"bytes"
	"errors"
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
	chartYAML, err := findChartYAML(packaged)
	if chartYAML == nil {
		return Chart{}, false, nil
	}
	if err != nil {
		return Chart{}, true, fmt.Errorf("%s: the chart is cut short or damaged: %w; copy it again", file, err)
	}
	if err := yaml.Unmarshal(chartYAML, &chart); err != nil || chart.Name == "" || chart.Version == "" {
		return Chart{}, true, fmt.Errorf("%s: its Chart.yaml gives no name and version; package it again with `helm package`", file)
	}
	chart.Package, chart.Modified = packaged, info.ModTime()
	return chart, true, nil
}

// findChartYAML returns the top-level chart's Chart.yaml, or nil if packaged is not a chart. It reads
// on to the checksum at the end, since Chart.yaml comes first and is whole in half a copy too.
func findChartYAML(packaged []byte) ([]byte, error) {
	plain, err := gzip.NewReader(bytes.NewReader(packaged))
	if err != nil {
		return nil, err
	}
	unpacked := io.LimitReader(plain, maxUnpackedSize)
	archive := tar.NewReader(unpacked)
	for {
		header, err := archive.Next()
		if err != nil {
			return nil, err
		}
		if _, file, _ := strings.Cut(path.Clean(header.Name), "/"); file != "Chart.yaml" {
			continue
		}
		text, err := io.ReadAll(io.LimitReader(archive, maxChartYAMLSize))
		if err == nil {
			_, err = io.Copy(io.Discard, unpacked)
		}
		if errors.Is(err, gzip.ErrHeader) { // Helm ignores padding after the end.
			err = nil
		}
		return text, err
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
