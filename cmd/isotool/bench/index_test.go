//go:build bench

package bench

import (
	"context"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/harvester-upgrade-repo/upgrade-repo/internal/testkit/harness"
	"github.com/harvester-upgrade-repo/upgrade-repo/metadata"
	"github.com/harvester-upgrade-repo/upgrade-repo/repo"
)

const releaseFile = repo.FilesPrefix + "/" + metadata.ReleasePath

// untilOK returns the time from starting a server until path answers.
func untilOK(t *testing.T, iso, cacheDir, path string) time.Duration {
	var server *harness.Server
	defer func() { server.Kill() }()
	return timed(func() {
		server = harness.Serve(t, iso, "--cache-dir", cacheDir)
		for harness.Status(server.URL+path) != http.StatusOK {
			require.False(t, server.Ended())
			time.Sleep(10 * time.Millisecond)
		}
	})
}

func coldStart(t *testing.T, iso string) func() time.Duration {
	return func() time.Duration {
		cacheDir := harness.OpenDir(t)
		defer os.RemoveAll(cacheDir)
		return untilOK(t, iso, cacheDir, "/readyz/registry")
	}
}

func TestServeStart(t *testing.T) {
	iso, warmCache := minorPair(t).new.ISO, harness.OpenDir(t)
	harness.Run(t, harness.Isotool, "images", iso, "--cache-dir", warmCache)
	times := medians(9,
		func() time.Duration { return untilOK(t, iso, harness.OpenDir(t), releaseFile) },
		func() time.Duration { return timed(func() { harness.Run(t, harness.Isotool, "inspect", iso) }) },
		func() time.Duration { return untilOK(t, iso, warmCache, "/readyz/registry") },
	)
	limits := []time.Duration{100 * time.Millisecond, 100 * time.Millisecond, 300 * time.Millisecond}
	for i, measure := range []string{"Start to first file", "`inspect`", "Start to every image pullable, cache warm"} {
		report(t, measure, times[i].Round(time.Millisecond).String(), "under "+limits[i].String(), times[i] < limits[i])
	}
}

func TestServeColdIndex(t *testing.T) {
	release := minorPair(t).new
	archives := archivesOf(t, release)
	warm(t, append(archives, release.ISO)...)
	times := medians(5, coldStart(t, release.ISO), func() time.Duration {
		return timed(func() { harness.Run(t, "zstd", append([]string{"-qt"}, archives...)...) })
	})
	ratio := times[0].Seconds() / times[1].Seconds()
	report(t, "Cold start to every image pullable",
		fmt.Sprintf("%.1f s, %.2f times `zstd -t`'s %.1f s", times[0].Seconds(), ratio, times[1].Seconds()), "at most 1.5", ratio <= 1.5)
}

func TestServeAgainstImport(t *testing.T) {
	release := minorPair(t).new
	warm(t, append(archivesOf(t, release), release.ISO)...)
	ours := medians(3, coldStart(t, release.ISO))[0]
	peer := unpackAndPush(t, release, harness.DockerRegistry(t))
	ratio := peer.Seconds() / ours.Seconds()
	report(t, "The same, against unpacking and skopeo",
		fmt.Sprintf("%.1f s, %.1f times faster than %.1f s", ours.Seconds(), ratio, peer.Seconds()), "at least 3.5", ratio >= 3.5)
}

// unpackAndPush times what an operator does without isotool: unpack each archive as an OCI layout
// and copy its images with skopeo. Layers go up as they are, which is skopeo's fastest way.
func unpackAndPush(t *testing.T, release harness.Made, registry *harness.Server) (took time.Duration) {
	for _, archive := range describe(t, release.ISO).Archives {
		dir := harness.OpenDir(t)
		took += timed(func() {
			harness.Run(t, "tar", "-I", "zstd", "-xf", filepath.Join(release.Tree, archive.Path), "-C", dir)
			for position, name := range layoutNames(t, dir) {
				_, path, _ := strings.Cut(name, "/")
				harness.Run(t, "skopeo", "--insecure-policy", "copy", "-q", "--preserve-digests", "--dest-tls-verify=false",
					fmt.Sprintf("oci:%s:@%d", dir, position), "docker://"+registry.Address+"/"+path)
			}
		})
		require.NoError(t, os.RemoveAll(dir))
	}
	return took
}

func TestServeCacheSize(t *testing.T) {
	server := harness.Serve(t, minorPair(t).new.ISO)
	server.AwaitOK(t, "/readyz/registry")
	status, err := clientOf(t, server).Status(t.Context())
	require.NoError(t, err)
	var all, smallWindow struct{ cache, archives int64 }
	for _, archive := range status.Archives {
		all.cache, all.archives = all.cache+archive.CacheBytes, all.archives+archive.Size
		if !strings.Contains(archive.Path, "rke2-images.") {
			smallWindow.cache, smallWindow.archives = smallWindow.cache+archive.CacheBytes, smallWindow.archives+archive.Size
		}
	}
	share := func(measure string, cache, archives int64, limit float64) {
		percent := 100 * float64(cache) / float64(archives)
		report(t, measure, fmt.Sprintf("%.0f MiB, %.1f%% of %.0f MiB", mib(cache), percent, mib(archives)), fmt.Sprintf("at most %.0f%%", limit), percent <= limit)
	}
	share("Cache size", all.cache, all.archives, 30)
	share("Cache size, 2 MiB windows", smallWindow.cache, smallWindow.archives, 16)
}

func TestServeLatencyUnderLoad(t *testing.T) {
	release := minorPair(t).new
	warm(t, release.ISO)
	server := harness.Serve(t, release.ISO)
	ctx, stop := context.WithCancel(t.Context())
	downloads := keepDownloading(ctx, 8, server.URL+repo.FilesPrefix+strings.TrimPrefix(largestArchive(t, release), release.Tree))
	var waits []time.Duration
	for deadline := time.Now().Add(harness.Patience); harness.Status(server.URL+"/readyz/registry") != http.StatusOK; {
		require.True(t, time.Now().Before(deadline))
		waits = append(waits, timed(func() {
			_, err := download(server.URL + releaseFile)
			require.NoError(t, err)
		}))
		time.Sleep(5 * time.Millisecond)
	}
	stop()
	require.NoError(t, downloads.Wait())
	slices.Sort(waits)
	p99 := waits[len(waits)*99/100]
	report(t, "Release file, p99 with 8 downloads and indexing",
		fmt.Sprintf("%s of %d requests", p99.Round(time.Millisecond), len(waits)), "under 100ms", p99 < 100*time.Millisecond)
}

// keepDownloading has each client fetch the addresses in turn, at least one, until ctx ends.
func keepDownloading(ctx context.Context, clients int, addresses ...string) *errgroup.Group {
	var group errgroup.Group
	for client := range clients {
		group.Go(func() error {
			for next := client; next == client || ctx.Err() == nil; next += clients {
				if _, err := download(addresses[next%len(addresses)]); err != nil {
					return err
				}
			}
			return nil
		})
	}
	return &group
}

func TestServeMemory(t *testing.T) {
	release := minorPair(t).new
	peak := peakWhileServing(t, harness.Serve(t, release.ISO), release.ISO)
	report(t, "Peak memory, indexing and serving 50 clients", fmt.Sprintf("%.0f MiB", mib(peak)), "under 400 MiB", peak < 400<<20)
}

// peakWhileServing has 50 clients fetch archives while the index builds, and then layers in
// both forms.
func peakWhileServing(t *testing.T, server *harness.Server, iso string) int64 {
	defer server.Kill()
	var files, blobs []string
	for _, archive := range describe(t, iso).Archives {
		files = append(files, server.URL+repo.FilesPrefix+"/"+archive.Path)
	}
	indexing, stop := context.WithCancel(t.Context())
	downloads := keepDownloading(indexing, 50, files...)
	for _, image := range imagesOf(t, server) {
		for _, layer := range image.Layers {
			blobs = append(blobs, blobURL(server, image, layer.Blob.Digest.String()), blobURL(server, image, layer.Original.Digest.String()))
		}
	}
	stop()
	require.NoError(t, downloads.Wait())
	pulling, stop := context.WithTimeout(t.Context(), 10*time.Second)
	defer stop()
	require.NoError(t, keepDownloading(pulling, 50, blobs...).Wait())
	return server.PeakMemory()
}
