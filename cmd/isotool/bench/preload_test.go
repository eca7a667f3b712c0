//go:build bench

package bench

import (
	"cmp"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/harvester-upgrade-repo/upgrade-repo/internal/testkit/harness"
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
		onNode(t, "", func(node *harness.Containerd) {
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
	onNode(t, "", func(node *harness.Containerd) {
		b.preload(node)
		zstd = unpack(node)
	})
	onNode(t, installedNode(t, release), func(node *harness.Containerd) {
		blobs, err := filepath.Glob(filepath.Join(node.ContentDir(), "blobs", "*", "*"))
		require.NoError(t, err)
		warm(t, blobs...)
		plain = unpack(node)
	})
	fmt.Printf("| Unpacking every image | %.1f s from zstd layers, %.2f times the %.1f s from plain ones | | |\n",
		zstd.Seconds(), zstd.Seconds()/plain.Seconds(), plain.Seconds())
}

type preloadBench struct {
	t          *testing.T
	ours       *harness.Server
	peer       harvesterWay
	peakMemory int64
}

func newPreloadBench(t *testing.T, release harness.Made) *preloadBench {
	warm(t, append(archivesOf(t, release), release.ISO)...)
	b := &preloadBench{t: t, ours: harness.Serve(t, release.ISO), peer: harvesterWay{harness.Nginx(t, release.Tree).URL, describe(t, release.ISO).Archives}}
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
	peer := b.measure(installed, func(node *harness.Containerd, _ string) { harness.Output(b.t, b.peer.importArchives(node)) })
	copies := b.measure("", func(_ *harness.Containerd, root string) { harness.Output(b.t, b.peer.copyArchives(root)) })
	figure := func(ours, peer cost) (text string, met bool) {
		faster, size := peer.took.Seconds()/ours.took.Seconds(), float64(ours.added)/float64(peer.added)
		return fmt.Sprintf("%.1f s, %.1f times faster than %.1f s; %.0f MiB, %.3f of %.0f MiB",
			ours.took.Seconds(), faster, peer.took.Seconds(), mib(ours.added), size, mib(peer.added)), faster >= speedup && size <= share
	}
	text, met := figure(medianBy(rounds, func(c cost) time.Duration { return c.took }), peer)
	report(b.t, measure, text, fmt.Sprintf("%.0f times; %.2f", speedup, share), met)
	text, _ = figure(staging, cost{peer.took + copies.took, peer.added + copies.added})
	fmt.Printf("| The same with `--host-root` | %s | | |\n", text)
	report(b.t, "Peak memory of the agent", fmt.Sprintf("%.0f MiB", mib(b.peakMemory)), "under 150 MiB", b.peakMemory < agentMemoryLimit)
}

func medianBy[T any](runs []T, took func(T) time.Duration) T {
	return slices.SortedFunc(slices.Values(runs), func(a, b T) int { return cmp.Compare(took(a), took(b)) })[len(runs)/2]
}

func (b *preloadBench) measure(installed string, load func(node *harness.Containerd, hostRoot string)) (c cost) {
	onNode(b.t, installed, func(node *harness.Containerd) {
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
func onNode(t *testing.T, installed string, work func(*harness.Containerd)) {
	node, remove := newNode(t, installed)
	defer remove()
	work(node)
}

// newNode returns a function that removes the node, since the disk would not hold all of a test's nodes.
func newNode(t *testing.T, installed string) (node *harness.Containerd, remove func()) {
	root, err := os.MkdirTemp(benchDir(), "node")
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, os.RemoveAll(root)) })
	if installed != "" {
		// Blobs never change, so hard links can replace copies.
		harness.Run(t, "cp", "-al", filepath.Join(installed, "io.containerd.content.v1.content"), root)
		harness.Run(t, "cp", "-a", filepath.Join(installed, "io.containerd.metadata.v1.bolt"), root)
	}
	node = harness.StartContainerdAt(t, harness.Containerd2, root)
	return node, func() {
		node.Kill()
		require.NoError(t, os.RemoveAll(root))
	}
}

func (b *preloadBench) preload(node *harness.Containerd, args ...string) (result api.PreloadResult) {
	cmd := exec.Command(harness.Isotool, append([]string{"preload", "--repo", b.ours.URL, "--containerd", node.Socket, "--threshold", "100", "-o", "json"}, args...)...)
	require.NoError(b.t, json.Unmarshal([]byte(harness.Output(b.t, cmd)), &result))
	b.peakMemory = max(b.peakMemory, cmd.ProcessState.SysUsage().(*syscall.Rusage).Maxrss<<10)
	return result
}

// installedNode returns the root of a containerd that holds a release as Harvester installs
// it. It is made once and kept beside the release.
func installedNode(t *testing.T, release harness.Made) string {
	root := release.Tree + ".containerd"
	if _, err := os.Stat(root); err != nil {
		require.NoError(t, os.RemoveAll(root+".part"))
		node := harness.StartContainerdAt(t, harness.Containerd2, root+".part")
		harness.Output(t, harvesterWay{harness.Nginx(t, release.Tree).URL, describe(t, release.ISO).Archives}.importArchives(node))
		node.AwaitCRI(t)
		node.Collect(t)
		node.Kill()
		require.NoError(t, os.Rename(root+".part", root))
	}
	return root
}
