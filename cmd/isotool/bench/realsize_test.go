//go:build bench

package bench

import (
	"fmt"
	"os"
	"os/exec"
	"testing"
	"time"

	"github.com/opencontainers/go-digest"
	"github.com/stretchr/testify/require"

	"github.com/harvester-upgrade-repo/upgrade-repo/internal/testkit/harness"
	"github.com/harvester-upgrade-repo/upgrade-repo/repo/api"
)

// usage is what one step took.
type usage struct {
	took time.Duration
	peak int64
}

var sizedSteps = []string{"Index", "`verify`", "`preload`"}

// TestRealSize runs each step on the reference ISO and on one of a real release's size.
func TestRealSize(t *testing.T) {
	reference, referenceBytes := runSizedSteps(t, minorPair(t).new.ISO, false)
	large, largeBytes := runSizedSteps(t, realSizeISO(t), true)
	for i, step := range sizedSteps {
		perGB := func(u usage, bytes int64) float64 { return u.took.Seconds() / float64(bytes) * 1e9 }
		fmt.Printf("| %s | %.1f s, %.2f s/GB, %.0f MiB | %.1f s, %.2f s/GB, %.0f MiB |\n", step,
			reference[i].took.Seconds(), perGB(reference[i], referenceBytes), mib(reference[i].peak),
			large[i].took.Seconds(), perGB(large[i], largeBytes), mib(large[i].peak))
	}
}

// runSizedSteps returns the usage of each of sizedSteps, and the bytes in the ISO's layers.
func runSizedSteps(t *testing.T, iso string, realSize bool) (steps []usage, layerBytes int64) {
	warm(t, iso)
	var server *harness.Server
	var images []api.Image
	took := timed(func() {
		server = harness.Serve(t, iso)
		images = imagesOf(t, server)
	})
	steps = append(steps, usage{took, server.PeakMemory()}, usageOf(t, "verify", iso))

	root := harness.OpenDir(t)
	defer os.RemoveAll(root)
	node := harness.StartContainerdAt(t, harness.Containerd2, root)
	defer node.Kill()
	warm(t, iso)
	steps = append(steps, usageOf(t, "preload", "--repo", server.URL, "--containerd", node.Socket, "--threshold", "100"))
	usageOf(t, "audit", "--repo", server.URL, "--containerd", node.Socket)

	seen, largest := map[digest.Digest]bool{}, images[0].Layers[0]
	var largestURL string
	for _, image := range images {
		for _, layer := range image.Layers {
			if !seen[layer.DiffID] {
				seen[layer.DiffID], layerBytes = true, layerBytes+layer.UnpackedSize
			}
			if layer.UnpackedSize >= largest.UnpackedSize {
				largest, largestURL = layer, blobURL(server, image, layer.Blob.Digest.String())
			}
		}
	}
	decoded := harness.Run(t, "bash", "-o", "pipefail", "-c", "curl -fsS "+largestURL+" | zstd -d | openssl sha256")
	require.Contains(t, decoded, largest.DiffID.Encoded())
	status, err := clientOf(t, server).Status(t.Context())
	require.NoError(t, err)
	var largestArchive int64
	for _, archive := range status.Archives {
		largestArchive = max(largestArchive, archive.Size)
	}
	t.Logf("%s: %.0f MiB, %d images, %.1f GB of layers; largest archive %.0f MiB, largest layer %.0f MiB; cache %.0f MiB; server's peak %.0f MiB",
		iso, mib(fileSize(t, iso)), len(images), float64(layerBytes)/1e9, mib(largestArchive), mib(largest.UnpackedSize), mib(status.Cache.Bytes), mib(server.PeakMemory()))
	if realSize {
		require.Greater(t, largestArchive, int64(4<<30), "this machine's programs compress too well")
	}
	return steps, layerBytes
}

// usageOf polls the process for its peak memory, because a child's rusage includes its parent's peak.
func usageOf(t *testing.T, args ...string) (u usage) {
	u.took = timed(func() {
		process := harness.Start(t, exec.Command(harness.Isotool, args...))
		for ; !process.Ended(); time.Sleep(50 * time.Millisecond) {
			u.peak = max(u.peak, process.PeakMemory())
		}
		require.Zero(t, process.Wait(t))
	})
	return u
}
