//go:build integration

package e2e

import (
	"maps"
	"net/http"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/harvester-upgrade-repo/upgrade-repo/internal/testkit/harness"
	"github.com/harvester-upgrade-repo/upgrade-repo/repo/api"
	"github.com/harvester-upgrade-repo/upgrade-repo/repo/repotest"
)

func TestPreloadAnEmptyNode(t *testing.T) {
	_, release := repotest.Sample()
	onEachContainerd(t, release, func(t *testing.T, n testNode) {
		report := filepath.Join(t.TempDir(), "report")
		audit, _ := nodeRun[api.AuditResult](n, 3, "audit", "--report", report)
		assert.Len(t, audit.Faults, len(loadedImages(release)))
		assert.Len(t, readReport(t, report).Faulty, len(audit.Faults))

		plan := n.preload("--dry-run")
		assert.Empty(t, n.blobs(), "a dry run writes nothing")
		assert.True(t, plan.Disk.Measured)

		result := n.preload("--report", report)
		assert.Empty(t, n.ctr("leases", "ls", "-q"))
		n.requireClean()
		var stored int64
		for _, size := range n.blobs() {
			stored += size
		}
		assert.Equal(t, stored, result.BytesFetched)
		assert.Equal(t, stored, plan.BytesToFetch)
		assert.Equal(t, stored, plan.Disk.Content)
		assert.Equal(t, len(audit.Faults), readReport(t, report).Changed)

		var names []string
		for _, image := range loadedImages(release) {
			names = append(names, image.Name, image.ID().String())
			assert.NotContains(t, n.blobs(), image.Layers[1].DiffID(), "layers stay compressed")
		}
		assert.ElementsMatch(t, names, slices.Collect(maps.Keys(n.Images(t))), "tags and IDs, and no digest names")

		var requests atomic.Int32
		again := n.behind(func(w http.ResponseWriter, r *http.Request, repo http.Handler) {
			if strings.HasPrefix(r.URL.Path, "/v2/") {
				requests.Add(1)
			}
			repo.ServeHTTP(w, r)
		}).preload("--unpack")
		assert.Zero(t, again.BytesFetched)
		assert.Zero(t, requests.Load())
		n.requireClean()
		assert.Zero(t, n.preload("--dry-run").BytesUnpacked, "containerd checked each diff ID as it unpacked")
		assert.Positive(t, plan.BytesUnpacked)
	})
}

func TestPreloadReusesLayersInAnyCompression(t *testing.T) {
	old, release := repotest.Sample()
	onEachContainerd(t, release, func(t *testing.T, n testNode) {
		empty := n.preload("--dry-run")
		for _, form := range []repotest.Form{repotest.FormOCI, repotest.FormCrane} {
			for _, archive := range old.Archives {
				archive.Form = form
				n.install(archive)
			}
			before := n.Images(t)
			result := n.preload("--unpack")
			assert.Positive(t, result.BytesReused)
			assert.Less(t, result.BytesFetched, empty.BytesToFetch-result.BytesReused)
			const unchanged = "docker.io/rancher/shell:v0.5.0"
			assert.Equal(t, before[unchanged], n.Images(t)[unchanged])

			n.cleanup("--from", old.Version, "--yes")
			n.requireClean()
			n.removeEverything()
		}
	})
}

func TestPreloadEveryArchiveForm(t *testing.T) {
	for _, form := range []repotest.Form{repotest.FormLegacy, repotest.FormContainerd, repotest.FormCrane} {
		_, release := repotest.Sample()
		for i := range release.Archives {
			release.Archives[i].Form = form
		}
		n := testNode{harness.StartContainerd(t, harness.Containerd2), t, harness.Serve(t, release.Dir(t)).URL}
		n.preload("--host-root", t.TempDir(), "--unpack")
		n.requireClean()

		n.removeEverything()
		n.install(release.Archives...)
		assert.Zero(t, n.preload().BytesFetched, "what ctr imported counts as present")
	}
}

func TestPreloadRepairsANode(t *testing.T) {
	_, release := repotest.Sample()
	onEachContainerd(t, release, func(t *testing.T, n testNode) {
		n.install(release.Archives...)
		images := release.Archives[0].Images
		n.ctr("content", "rm", images[0].Layers[1].DiffID().String())
		require.NoError(t, os.Truncate(n.blobFile(images[1].Layers[1].DiffID()), 100))
		require.NoError(t, os.Remove(n.blobFile(images[2].ID())))
		n.ctr("images", "tag", "--force", "docker.io/library/alpine:3", images[3].Name)
		n.AwaitCRI(t)

		audit, _ := nodeRun[api.AuditResult](n, 3, "audit")
		states := map[string]api.ImageState{}
		for _, fault := range audit.Faults {
			states[fault.Name] = fault.State
		}
		assert.Equal(t, map[string]api.ImageState{
			images[0].Name: api.ImageIncomplete, images[1].Name: api.ImageIncomplete,
			images[2].Name: api.ImageIncomplete, images[3].Name: api.ImageDifferent,
		}, states)
		n.preload("--unpack")
		n.requireClean()
	})
}

func TestPreloadStagesArchives(t *testing.T) {
	_, release := repotest.Sample()
	rke2, agent := release.Archives[2], release.Archives[3]
	onEachContainerd(t, release, func(t *testing.T, n testNode) {
		root := t.TempDir()
		archiveFile := filepath.Join(root, rke2Dir, path.Base(rke2.Path()))
		listFile := filepath.Join(root, rke2Dir, path.Base(rke2.ListPath()))
		harness.WriteFile(t, archiveFile, string(rke2.Bytes()[:100]))
		harness.WriteFile(t, archiveFile+".part", "left over from another ISO")
		foreign := harness.WriteFile(t, filepath.Join(root, rke2Dir, "runtime-image.txt"), "")

		n.behind(func(w http.ResponseWriter, r *http.Request, repo http.Handler) {
			if strings.HasPrefix(r.URL.Path, "/v2/") {
				assert.NoFileExists(t, listFile, "RKE2 would pull what the list names")
				assert.NotContains(t, r.URL.Path, rke2.Images[0].Layers[1].DiffID().String(), "the archive delivers its layers")
			}
			repo.ServeHTTP(w, r)
		}).preload("--host-root", root)
		n.requireClean()
		for file, source := range map[string]string{
			archiveFile: rke2.Path(), listFile: rke2.ListPath(),
			filepath.Join(root, "var/lib/rancher/agent/images", path.Base(agent.Path())):     agent.Path(),
			filepath.Join(root, "var/lib/rancher/agent/images", path.Base(agent.ListPath())): agent.ListPath(),
		} {
			data, err := os.ReadFile(file)
			require.NoError(t, err)
			assert.Equal(t, release.Tree()[source], data, file)
		}
		assert.NotContains(t, n.Images(t), agent.Images[0].Name)

		before := n.blobs()
		n.install(rke2)
		n.Collect(t)
		assert.Equal(t, before, n.blobs(), "RKE2's own import must find everything there")
		again := n.preload("--host-root", root)
		assert.Zero(t, again.BytesFetched)
		assert.Empty(t, again.Staged)
		harness.WriteFile(t, archiveFile, strings.Repeat("x", len(rke2.Bytes())))
		assert.EqualValues(t, len(rke2.Bytes()), n.preload("--host-root", root).BytesFetched, "another file of the same size is replaced")

		nodeRun[api.UnpinResult](n.withoutRepo(), 0, "preload", "--unstage", "--host-root", root)
		left, err := filepath.Glob(filepath.Join(root, rke2Dir, "*"))
		require.NoError(t, err)
		assert.Equal(t, []string{foreign}, left)
	})
}

func TestUnpinReleasesOnlyOurPins(t *testing.T) {
	old, release := repotest.Sample()
	const (
		byRKE2, bySomeone = "docker.io/rancher/mirrored-pause:3.6", "docker.io/rancher/shell:v0.5.0"
		payload           = "docker.io/rancher/kubectl:v1.33.1"
	)
	onEachContainerd(t, release, func(t *testing.T, n testNode) {
		n.install(old.Archives...)
		n.ctr("images", "label", byRKE2, criPin+"=pinned", "io.cattle.rke2.pinned=pinned")
		n.ctr("images", "label", bySomeone, criPin+"=pinned")
		pinned := func() []string { return strings.Fields(n.ctr("images", "ls", "-q", `labels."`+criPin+`"==pinned`)) }

		_, message := nodeRun[api.PreloadResult](n.withoutRepo(), 3, "preload", "--pin-image", "rancher/absent:v1")
		assert.Contains(t, message, "docker.io/rancher/absent:v1: not on this node")
		n.preload("--pin", "--pin-image", payload)
		want := []string{payload}
		for _, image := range loadedImages(release) {
			want = append(want, image.Name)
		}
		assert.ElementsMatch(t, want, pinned())

		result, _ := nodeRun[api.UnpinResult](n.withoutRepo(), 0, "preload", "--unpin")
		assert.Equal(t, []string{byRKE2}, result.StillPinned)
		assert.ElementsMatch(t, []string{byRKE2, bySomeone}, pinned())
		assert.NotContains(t, n.ctr("images", "ls"), "upgrade-repo")
	})
}

func TestPreloadKeepsToItsRate(t *testing.T) {
	_, release := repotest.Sample()
	n := testNode{harness.StartContainerd(t, harness.Containerd2), t, harness.Serve(t, release.Dir(t)).URL}
	size := n.preload("--dry-run").BytesToFetch
	start := time.Now()
	n.preload("--limit-rate", "100kB")
	assert.GreaterOrEqual(t, time.Since(start).Seconds(), float64(size-10_000)/100_000, "a busy machine can only make it slower")
}
