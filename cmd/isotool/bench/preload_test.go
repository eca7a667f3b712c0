//go:build bench

package bench

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/harvester-upgrade-repo/upgrade-repo/internal/testkit/harness"
	"github.com/harvester-upgrade-repo/upgrade-repo/metadata"
	"github.com/harvester-upgrade-repo/upgrade-repo/repo/api"
)

const (
	preloadRounds    = 3
	agentMemoryLimit = 150 << 20
)

func TestPreloadEmptyNode(t *testing.T) {
	newPreloadBench(t, minorPair(t).new).compare("Empty node", "", 4, 0.40)
}

func TestPreloadMinorPair(t *testing.T) {
	p := minorPair(t)
	newPreloadBench(t, p.new).compare("Old release, minor pair", installedNode(t, p.old), 5, 0.45)
}

func TestPreloadPatchPair(t *testing.T) {
	p := patchPair(t)
	newPreloadBench(t, p.new).compare("Old release, patch pair", installedNode(t, p.old), 7, 0.45)
}

func TestPreloadLoadedNode(t *testing.T) {
	b := newPreloadBench(t, minorPair(t).new)
	for label, args := range map[string][]string{"Node already loaded": nil, "The same with `--host-root`": {"--host-root", harness.OpenDir(t)}} {
		b.onNode("", func(node *harness.Containerd) {
			b.preload(node, args...)
			before := harness.DiskUse(t, node.Root)
			var fetched int64
			took := medians(9, func() time.Duration { return timed(func() { fetched += b.preload(node, args...).BytesFetched }) })[0]
			added := harness.DiskUse(t, node.Root) - before
			report(t, label, fmt.Sprintf("%.2f s, %d bytes added, %d fetched", took.Seconds(), added, fetched),
				"under 1 s, none", took < time.Second && added == 0 && fetched == 0)
		})
	}
}

// TestPreloadUnpackCost times the unpacking that CRI does when a container first needs an image.
func TestPreloadUnpackCost(t *testing.T) {
	release := minorPair(t).old
	b := newPreloadBench(t, release)
	unpack := func(node *harness.Containerd) time.Duration {
		harness.Run(t, "sync")
		return timed(func() {
			for name := range release.Truth(t) {
				if image, err := node.Client.GetImage(t.Context(), name); err == nil {
					require.NoError(t, image.Unpack(t.Context(), "overlayfs"))
				}
			}
		})
	}
	var zstd, plain time.Duration
	b.onNode("", func(node *harness.Containerd) {
		b.preload(node)
		zstd = unpack(node)
	})
	b.onNode(installedNode(t, release), func(node *harness.Containerd) {
		blobs, err := filepath.Glob(filepath.Join(node.ContentDir(), "blobs", "*", "*"))
		require.NoError(t, err)
		warm(t, blobs...)
		plain = unpack(node)
	})
	fmt.Printf("| Unpacking every image | %.1f s from zstd layers, %.2f times the %.1f s from plain ones | | |\n",
		zstd.Seconds(), zstd.Seconds()/plain.Seconds(), plain.Seconds())
}

type preloadBench struct {
	t           *testing.T
	archives    []api.Archive
	ours, nginx *harness.Server
	peakMemory  int64
}

func newPreloadBench(t *testing.T, release harness.Made) *preloadBench {
	warm(t, append(archivesOf(t, release), release.ISO)...)
	b := &preloadBench{t: t, archives: describe(t, release.ISO).Archives, ours: harness.Serve(t, release.ISO), nginx: harness.Nginx(t, release.Tree)}
	b.ours.AwaitOK(t, "/readyz/registry")
	return b
}

// cost is the time that a way of loading takes and the bytes that it adds to the node.
type cost struct {
	took  time.Duration
	added int64
}

func (b *preloadBench) compare(measure, installed string, speedup, share float64) {
	var rounds []cost
	for range preloadRounds {
		rounds = append(rounds, b.measure(installed, func(node *harness.Containerd, _ string) { b.preload(node) }))
	}
	staging := b.measure(installed, func(node *harness.Containerd, root string) { b.preload(node, "--host-root", root) })
	peer := b.measure(installed, func(node *harness.Containerd, _ string) { importArchives(b.t, node, b.nginx, b.archives) })
	copies := b.measure("", func(_ *harness.Containerd, root string) { b.copyArchives(root) })
	figure := func(ours, peer cost) (text string, met bool) {
		faster, size := peer.took.Seconds()/ours.took.Seconds(), float64(ours.added)/float64(peer.added)
		return fmt.Sprintf("%.1f s, %.1f times faster than %.1f s; %.0f MiB, %.3f of %.0f MiB",
			ours.took.Seconds(), faster, peer.took.Seconds(), mib(ours.added), size, mib(peer.added)), faster >= speedup && size <= share
	}
	text, met := figure(medianCost(rounds), peer)
	report(b.t, measure, text, fmt.Sprintf("%.0f times; %.2f", speedup, share), met)
	text, _ = figure(staging, cost{peer.took + copies.took, peer.added + copies.added})
	fmt.Printf("| The same with `--host-root` | %s | | |\n", text)
	report(b.t, "Peak memory of the agent", fmt.Sprintf("%.0f MiB", mib(b.peakMemory)), "under 150 MiB", b.peakMemory < agentMemoryLimit)
}

func medianCost(costs []cost) cost {
	return slices.SortedFunc(slices.Values(costs), func(a, b cost) int { return int(a.took - b.took) })[len(costs)/2]
}

func (b *preloadBench) measure(installed string, load func(node *harness.Containerd, hostRoot string)) (c cost) {
	b.onNode(installed, func(node *harness.Containerd) {
		hostRoot := harness.OpenDir(b.t)
		defer os.RemoveAll(hostRoot)
		before := harness.DiskUse(b.t, node.Root)
		harness.Run(b.t, "sync")
		c.took = timed(func() { load(node, hostRoot) })
		node.Collect(b.t)
		c.added = harness.DiskUse(b.t, node.Root) - before + harness.DiskUse(b.t, hostRoot)
	})
	return c
}

// onNode runs work on a new containerd that starts as a copy of installed, or empty.
func (b *preloadBench) onNode(installed string, work func(*harness.Containerd)) {
	root, err := os.MkdirTemp(benchDir(), "node")
	require.NoError(b.t, err)
	defer os.RemoveAll(root)
	if installed != "" {
		// Blobs never change, so hard links can replace copies.
		harness.Run(b.t, "cp", "-al", filepath.Join(installed, "io.containerd.content.v1.content"), root)
		harness.Run(b.t, "cp", "-a", filepath.Join(installed, "io.containerd.metadata.v1.bolt"), root)
	}
	node := harness.StartContainerdAt(b.t, harness.Containerd2, root)
	defer node.Kill()
	work(node)
}

func (b *preloadBench) preload(node *harness.Containerd, args ...string) (result api.PreloadResult) {
	cmd := exec.Command(harness.Isotool, append([]string{"preload", "--repo", b.ours.URL, "--containerd", node.Socket, "--threshold", "100", "-o", "json"}, args...)...)
	require.NoError(b.t, json.Unmarshal([]byte(harness.Output(b.t, cmd)), &result))
	b.peakMemory = max(b.peakMemory, cmd.ProcessState.SysUsage().(*syscall.Rusage).Maxrss<<10)
	return result
}

// importArchives does what Harvester's preload does: it imports each archive of which the
// node lacks any name.
func importArchives(t *testing.T, node *harness.Containerd, nginx *harness.Server, archives []api.Archive) {
	for _, archive := range archives {
		present := node.Images(t)
		if archive.Group != metadata.GroupAgent && slices.ContainsFunc(archive.Images, func(name string) bool { return present[name].Name == "" }) {
			ctr := strings.Join(node.Ctr("images", "import", "--no-unpack", "-").Args, " ")
			harness.Run(t, "bash", "-o", "pipefail", "-c", fmt.Sprintf("curl -fsS %s/%s | zstdcat | %s", nginx.URL, archive.Path, ctr))
		}
	}
}

// copyArchives does the rest of Harvester's preload, which --host-root replaces.
func (b *preloadBench) copyArchives(dir string) {
	for _, archive := range b.archives {
		if archive.Group != metadata.GroupCommon {
			harness.Run(b.t, "curl", "-fsS", "--output-dir", dir, "--remote-name-all", b.nginx.URL+"/"+archive.Path, b.nginx.URL+"/"+archive.List)
		}
	}
}

// installedNode returns the root of a containerd that holds a release as Harvester installs
// it. It is made once and kept beside the release.
func installedNode(t *testing.T, release harness.Made) string {
	root := release.Tree + ".containerd"
	if _, err := os.Stat(root); err != nil {
		require.NoError(t, os.RemoveAll(root+".part"))
		node := harness.StartContainerdAt(t, harness.Containerd2, root+".part")
		importArchives(t, node, harness.Nginx(t, release.Tree), describe(t, release.ISO).Archives)
		node.AwaitCRI(t)
		node.Collect(t)
		node.Kill()
		require.NoError(t, os.Rename(root+".part", root))
	}
	return root
}
