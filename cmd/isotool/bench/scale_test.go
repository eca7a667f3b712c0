//go:build bench

package bench

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/harvester-upgrade-repo/upgrade-repo/internal/testkit/harness"
	"github.com/harvester-upgrade-repo/upgrade-repo/repo/api"
	"github.com/harvester-upgrade-repo/upgrade-repo/repo/repotest"
)

const (
	// fewImages is about what a real release has.
	fewImages, layersPerImage = 110, 10
	scaleRounds               = 3
	maxCPUGrowth              = 12
)

var scaledVerbs = []string{"`preload`", "`audit`", "`cleanup --yes`", "`preload --undo`"}

// TestAgentScaling compares the CPU time of each node verb on a release and on one with ten times
// the images. The layers are tiny, so that the work on their bytes hides no other.
func TestAgentScaling(t *testing.T) {
	few, many := newScaleBench(t, fewImages), newScaleBench(t, 10*fewImages)
	for range scaleRounds {
		few.run()
		many.run()
	}
	for i, verb := range scaledVerbs {
		growth := many.median(i).Seconds() / few.median(i).Seconds()
		report(t, "CPU of "+verb+" for 10 times the images",
			fmt.Sprintf("%.2f s, %.1f times the %.2f s for %d", many.median(i).Seconds(), growth, few.median(i).Seconds(), few.images),
			fmt.Sprintf("at most %d times", maxCPUGrowth), growth <= maxCPUGrowth)
	}
}

type scaleBench struct {
	t        *testing.T
	images   int
	old, new *harness.Server
	// rounds holds the CPU time of each of scaledVerbs, for each run.
	rounds [][]time.Duration
}

func newScaleBench(t *testing.T, images int) *scaleBench {
	old, next := scaledRelease("v1.7.1", images, 0), scaledRelease("v1.8.0", images, 1<<32)
	next.Earlier = map[string][]string{old.Version: old.Names()}
	b := &scaleBench{t: t, images: images, old: harness.Serve(t, old.Dir(t)), new: harness.Serve(t, next.Dir(t))}
	b.old.AwaitOK(t, "/readyz/registry")
	return b
}

// scaledRelease shares no layer between its images.
func scaledRelease(version string, images int, seed uint64) repotest.Release {
	archive := repotest.Archive{Name: "images"}
	for i := range images {
		image := repotest.Image{Name: fmt.Sprintf("docker.io/team%d/application-%d:%s", i%40, i, version)}
		for range layersPerImage {
			seed++
			image.Layers = append(image.Layers, repotest.Tar(repotest.File{Path: "data", Data: repotest.Noise(seed, 1<<10)}))
		}
		archive.Images = append(archive.Images, image)
	}
	return repotest.Release{Version: version, Archives: []repotest.Archive{archive}}
}

// run loads and audits an empty node, and then empties a copy of it in each of the two ways.
func (b *scaleBench) run() {
	t := b.t
	root, err := os.MkdirTemp(benchDir(), "node")
	require.NoError(t, err)
	defer os.RemoveAll(root)
	loaded := harness.StartContainerdAt(t, harness.Containerd2, root)
	defer loaded.Kill()
	var audit api.AuditResult
	times := []time.Duration{
		b.cpuOf(loaded, b.old, new(api.PreloadResult), "preload", "--threshold", "100"),
		b.cpuOf(loaded, b.old, &audit, "audit"),
	}
	require.Equal(t, b.images, audit.Checked)
	loaded.Kill()
	remove := func(repo *harness.Server, args ...string) {
		onNode(t, root, func(node *harness.Containerd) {
			require.Len(t, node.Images(t), 2*b.images, "a tag and an ID for each image")
			times = append(times, b.cpuOf(node, repo, new(struct{}), append(args, "--host-root", harness.OpenDir(t))...))
			require.Empty(t, node.Images(t))
		})
	}
	remove(b.new, "cleanup", "--from", "v1.7.1", "--yes")
	remove(b.old, "preload", "--undo")
	b.rounds = append(b.rounds, times)
	t.Logf("%d images: %v", b.images, times)
}

// cpuOf runs a verb, decodes its output into result, and returns its user and system time.
func (b *scaleBench) cpuOf(node *harness.Containerd, repo *harness.Server, result any, args ...string) time.Duration {
	cmd := exec.Command(harness.Isotool, append(args, "--repo", repo.URL, "--containerd", node.Socket, "-o", "json")...)
	require.NoError(b.t, json.Unmarshal([]byte(harness.Output(b.t, cmd)), result))
	return cmd.ProcessState.UserTime() + cmd.ProcessState.SystemTime()
}

func (b *scaleBench) median(verb int) time.Duration {
	return medianBy(b.rounds, func(round []time.Duration) time.Duration { return round[verb] })[verb]
}
