//go:build bench

package bench

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/opencontainers/go-digest"
	"github.com/stretchr/testify/require"

	"github.com/harvester-upgrade-repo/upgrade-repo/internal/compat"
	"github.com/harvester-upgrade-repo/upgrade-repo/internal/testkit"
	"github.com/harvester-upgrade-repo/upgrade-repo/internal/testkit/harness"
)

// peerRelease decoded every blob in full. A faster index must cost no more disk or memory than it did.
const peerRelease = "de39877"

func releasedIsotool(t *testing.T) string {
	source, err := compat.Source(testkit.Path(), peerRelease)
	require.NoError(t, err)
	program := filepath.Join(t.TempDir(), "isotool")
	harness.Run(t, "go", "build", "-C", source, "-buildvcs=false", "-ldflags", "-s -w", "-o", program, "./cmd/isotool")
	return program
}

func serveWith(t *testing.T, program, iso, cacheDir string) *harness.Server {
	return harness.StartServe(t, exec.Command(program, "serve", "--listen", "127.0.0.1:0", "--cache-dir", cacheDir, iso))
}

// coldIndex returns the size of the packs that a program builds, and each image's digest.
func coldIndex(t *testing.T, program, iso string) (size int64, digests map[string]digest.Digest) {
	cacheDir := t.TempDir()
	server := serveWith(t, program, iso, cacheDir)
	defer server.Kill()
	server.AwaitOK(t, "/readyz/registry")
	digests = map[string]digest.Digest{}
	for _, image := range imagesOf(t, server) {
		digests[image.Name] = image.Manifest.Digest
	}
	require.NotEmpty(t, digests)
	packs, err := filepath.Glob(filepath.Join(cacheDir, "*", "*.pack"))
	require.NoError(t, err)
	require.NotEmpty(t, packs)
	for _, pack := range packs {
		info, err := os.Stat(pack)
		require.NoError(t, err)
		size += info.Size()
	}
	return size, digests
}

func TestServeCacheAgainstRelease(t *testing.T) {
	iso := minorPair(t).new.ISO
	size, digests := coldIndex(t, harness.Isotool, iso)
	peerSize, peerDigests := coldIndex(t, releasedIsotool(t), iso)
	report(t, "Cache size, against "+peerRelease,
		fmt.Sprintf("%.2f MiB, %.4f times its %.2f MiB", mib(size), float64(size)/float64(peerSize), mib(peerSize)), "at most 1", size <= peerSize)
	same := 0
	for name, manifest := range peerDigests {
		if digests[name] == manifest {
			same++
		}
	}
	report(t, "Images that a cold index gives the digest of "+peerRelease, fmt.Sprintf("%d of %d", same, len(peerDigests)), "all", same == len(peerDigests))
}

func TestServeMemoryAgainstRelease(t *testing.T) {
	iso := minorPair(t).new.ISO
	warm(t, iso)
	peakOf := func(program string) func() int64 {
		return func() int64 {
			cacheDir := t.TempDir()
			defer os.RemoveAll(cacheDir)
			return peakWhileServing(t, serveWith(t, program, iso, cacheDir), iso)
		}
	}
	peaks := medians(3, peakOf(harness.Isotool), peakOf(releasedIsotool(t)))
	report(t, "Peak memory, against "+peerRelease,
		fmt.Sprintf("%.0f MiB, %.2f times its %.0f MiB", mib(peaks[0]), float64(peaks[0])/float64(peaks[1]), mib(peaks[1])), "at most 1", peaks[0] <= peaks[1])
}
