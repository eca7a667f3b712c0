//go:build bench

// Package bench measures isotool beside its peers, in one run. Each test prints its figures
// with their targets, and fails if it misses a target that is not a known miss.
package bench

import (
	"cmp"
	"encoding/json"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
	"github.com/stretchr/testify/require"

	"github.com/harvester-upgrade-repo/upgrade-repo/internal/testkit"
	"github.com/harvester-upgrade-repo/upgrade-repo/internal/testkit/harness"
	"github.com/harvester-upgrade-repo/upgrade-repo/internal/testkit/target"
	"github.com/harvester-upgrade-repo/upgrade-repo/repo/api"
)

func TestMain(m *testing.M) { harness.Main(m) }

// pair is an old and a new release, each as an ISO and unpacked.
type pair struct {
	old, new harness.Made
}

func benchDir() string {
	return cmp.Or(os.Getenv("BENCH_DIR"), filepath.Join(testkit.Tools(), "..", "pairs"))
}

// minorPair is the pair that BENCH_OLD_ISO and BENCH_NEW_ISO name, or else a generated pair.
func minorPair(t *testing.T) pair {
	if oldISO, newISO := os.Getenv("BENCH_OLD_ISO"), os.Getenv("BENCH_NEW_ISO"); oldISO != "" && newISO != "" {
		return pair{unpacked(t, oldISO), unpacked(t, newISO)}
	}
	return madePair(t, "minor")
}

func patchPair(t *testing.T) pair { return madePair(t, "patch", "--changed", "0.5") }

func madePair(t *testing.T, name string, args ...string) (p pair) {
	p.old, p.new = harness.MakeISOs(t, filepath.Join(benchDir(), name), append(args, "--size-mib", "3000", "--images", "60")...)
	return p
}

func unpacked(t *testing.T, iso string) harness.Made {
	tree := filepath.Join(benchDir(), strings.TrimSuffix(filepath.Base(iso), ".iso"))
	if _, err := os.Stat(tree); err != nil {
		harness.Run(t, harness.Isotool, "extract", iso, tree+".part")
		require.NoError(t, os.Rename(tree+".part", tree))
	}
	return harness.Made{ISO: iso, Tree: tree}
}

// archivesOf returns the paths of an unpacked release's image archives.
func archivesOf(t *testing.T, release harness.Made) []string {
	paths, err := filepath.Glob(filepath.Join(release.Tree, "bundle", "*", "images", "*.tar.zst"))
	require.NoError(t, err)
	require.NotEmpty(t, paths)
	return paths
}

// warm reads files into the page cache, so that disk speed affects neither side.
func warm(t *testing.T, paths ...string) {
	for _, path := range paths {
		file, err := os.Open(path)
		require.NoError(t, err)
		_, err = io.Copy(io.Discard, file)
		require.NoError(t, err)
		require.NoError(t, file.Close())
	}
	harness.Run(t, "sync")
}

func timed(work func()) time.Duration {
	start := time.Now()
	work()
	return time.Since(start)
}

// medians runs the contenders in turn, rounds times, and returns each one's median.
func medians[T cmp.Ordered](rounds int, contenders ...func() T) []T {
	samples := make([][]T, len(contenders))
	for range rounds {
		for i, measure := range contenders {
			samples[i] = append(samples[i], measure())
		}
	}
	middle := make([]T, len(contenders))
	for i := range samples {
		slices.Sort(samples[i])
		middle[i] = samples[i][rounds/2]
	}
	return middle
}

// report prints one row, and fails the test if the row misses its target and is no known miss.
func report(t *testing.T, measure, figure, limit string, met bool) {
	t.Helper()
	target.Report(t, os.Stdout, target.Row{Measure: measure, Figure: figure, Target: limit, Met: met})
}

func mib(bytes int64) float64 { return float64(bytes) / (1 << 20) }

func describe(t *testing.T, iso string) (release api.Release) {
	require.NoError(t, json.Unmarshal([]byte(harness.Run(t, harness.Isotool, "inspect", iso, "-o", "json")), &release))
	return release
}

// layoutNames returns the full names in an OCI layout that Docker saved, in their order.
func layoutNames(t *testing.T, dir string) (names []string) {
	text, err := os.ReadFile(filepath.Join(dir, ocispec.ImageIndexFile))
	require.NoError(t, err)
	var index ocispec.Index
	require.NoError(t, json.Unmarshal(text, &index))
	for _, manifest := range index.Manifests {
		names = append(names, manifest.Annotations["io.containerd.image.name"])
	}
	return names
}
