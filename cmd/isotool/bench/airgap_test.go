//go:build bench

package bench

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/harvester-upgrade-repo/upgrade-repo/internal/testkit/harness"
)

func TestAirGapVerify(t *testing.T) {
	release := minorPair(t).new
	archives := archivesOf(t, release)
	warm(t, append(archives, release.ISO)...)
	var sum string
	times := medians(3,
		func() time.Duration {
			return timed(func() {
				sum, _, _ = strings.Cut(harness.Run(t, "sha512sum", release.ISO), " ")
				harness.Run(t, "zstd", append([]string{"-qt"}, archives...)...)
			})
		},
		func() time.Duration {
			return timed(func() { harness.Run(t, harness.Isotool, "verify", release.ISO, "--sha512", sum) })
		},
	)
	peer, ours := times[0].Seconds(), times[1].Seconds()
	report(t, "`verify`", fmt.Sprintf("%.1f s, %.2f times the %.1f s of `sha512sum` plus `zstd -t`", ours, ours/peer, peer), "at most 1.3", ours/peer <= 1.3)
}

func TestAirGapPush(t *testing.T) {
	release := minorPair(t).new
	t.Setenv("DOCKER_CONFIG", filepath.Dir(harness.WriteFile(t, filepath.Join(t.TempDir(), "config.json"), "{}")))
	warm(t, append(archivesOf(t, release), release.ISO)...)
	cacheDir := filepath.Join(t.TempDir(), "cache")
	push := func(t *testing.T, registry *harness.Server) time.Duration {
		return timed(func() {
			harness.Run(t, harness.Isotool, "push", release.ISO, registry.Address, "--plain-http", "--cache-dir", cacheDir)
		})
	}
	peer := intoEmptyRegistry(t, func(t *testing.T, registry *harness.Server) time.Duration { return unpackAndPush(t, release, registry) })()
	times := medians(3,
		intoEmptyRegistry(t, func(t *testing.T, registry *harness.Server) time.Duration {
			require.NoError(t, os.RemoveAll(cacheDir))
			return push(t, registry)
		}),
		intoEmptyRegistry(t, push),
	)
	row := func(measure string, ours time.Duration, minRatio float64) {
		ratio := peer.Seconds() / ours.Seconds()
		report(t, measure, fmt.Sprintf("%.1f s, %.1f times faster than the %.1f s of unpacking and skopeo", ours.Seconds(), ratio, peer.Seconds()),
			fmt.Sprintf("at least %.0f", minRatio), ratio >= minRatio)
	}
	row("`push`, cache cold", times[0], 2)
	row("`push`, cache warm", times[1], 3)
}

// intoEmptyRegistry gives each run a new registry, and first flushes earlier writes to the disk.
func intoEmptyRegistry(t *testing.T, work func(*testing.T, *harness.Server) time.Duration) func() time.Duration {
	return func() (took time.Duration) {
		require.True(t, t.Run("run", func(t *testing.T) {
			warm(t)
			took = work(t, harness.DockerRegistry(t))
			t.Log(took)
		}))
		return took
	}
}
