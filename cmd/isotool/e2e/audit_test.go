//go:build integration

package e2e

import (
	"bytes"
	"maps"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/containerd/containerd/v2/core/content"
	"github.com/containerd/containerd/v2/core/images"
	"github.com/containerd/containerd/v2/pkg/namespaces"
	"github.com/containerd/platforms"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/harvester-upgrade-repo/upgrade-repo/internal/testkit"
	"github.com/harvester-upgrade-repo/upgrade-repo/internal/testkit/harness"
	"github.com/harvester-upgrade-repo/upgrade-repo/repo/api"
	"github.com/harvester-upgrade-repo/upgrade-repo/repo/repotest"
)

func (n testNode) audit(code int, args ...string) api.AuditResult {
	n.t.Helper()
	result, _ := nodeRun[api.AuditResult](n, code, "audit", args...)
	return result
}

// text runs a verb that must succeed, from the socket's directory and with a relative path to it.
func (n testNode) text(args ...string) string {
	n.t.Helper()
	cmd := exec.Command(harness.Isotool, append(args, "--repo", n.repo, "--containerd", "./"+filepath.Base(n.Socket))...)
	cmd.Dir = filepath.Dir(n.Socket)
	return harness.Output(n.t, cmd)
}

func (n testNode) manifest(name string) ocispec.Manifest {
	n.t.Helper()
	manifest, err := images.Manifest(n.t.Context(), n.Client.ContentStore(), n.Images(n.t)[name].Target, platforms.All)
	require.NoError(n.t, err)
	return manifest
}

func (n testNode) pinned() []string {
	return strings.Fields(n.ctr("images", "ls", "-q", `labels."`+criPin+`"==pinned`))
}

// setRelease gives a host root the release file of this version.
func setRelease(t *testing.T, root, version string) string {
	harness.WriteFile(t, filepath.Join(root, "etc/harvester-release.yaml"), "harvester: "+version+"\n")
	return root
}

func faultNames(faults []api.AuditFault) (names []string) {
	for _, fault := range faults {
		names = append(names, fault.Name)
	}
	return names
}

func TestDeepFindsAndRepairsADamagedLayer(t *testing.T) {
	_, release := repotest.Sample()
	apps, rke2 := release.Archives[0].Images, release.Archives[2]
	archive := path.Join("/", rke2Dir, path.Base(rke2.Path()))
	onEachContainerd(t, release, func(t *testing.T, n testNode) {
		root, report := t.TempDir(), filepath.Join(t.TempDir(), "report")
		assert.False(t, n.preload("--host-root", root).LayersHashed)
		compressed, plain := n.manifest(apps[0].Name).Layers[1], n.manifest(rke2.Images[0].Name).Layers[1]
		testkit.Rot(t, n.blobFile(compressed.Digest))
		testkit.Rot(t, n.blobFile(plain.Digest))
		testkit.Rot(t, filepath.Join(root, archive))

		assert.False(t, n.audit(0, "--host-root", root).LayersHashed)
		assert.Contains(t, n.text("audit"), "layers were not hashed")
		assert.Contains(t, n.text("preload", "--threshold", "100"), "layers were not hashed")
		_, message := nodeRun[api.PreloadResult](n, 1, "preload", "--unpack")
		assert.Contains(t, message, "unpacking")

		assert.Positive(t, n.preload("--deep", "--dry-run").BytesToFetch)
		assert.FileExists(t, n.blobFile(compressed.Digest), "a dry run discards nothing")
		found := n.audit(3, "--deep", "--host-root", root, "--report", report)
		assert.ElementsMatch(t, []string{apps[0].Name, rke2.Images[0].Name, archive}, faultNames(found.Faults))
		assert.Contains(t, readReport(t, report).Message, "run 'isotool preload --deep --host-root")
		assert.Equal(t, 1, readReport(t, report).DamagedArchives)

		testkit.Rot(t, n.blobFile(apps[1].ID()))
		assert.True(t, n.preload("--deep", "--unpack", "--host-root", root).LayersHashed)
		assert.True(t, n.audit(0, "--deep", "--host-root", root).LayersHashed)
		assert.Zero(t, n.preload("--dry-run").BytesUnpacked, "every image unpacked")
		n.requireClean()

		n.ctr("content", "rm", compressed.Digest.String())
		assert.Equal(t, []string{apps[0].Name}, faultNames(n.audit(0, "--deep").Warnings), "an unpacked image can run")

		n.undo("--host-root", root)
		assert.Empty(t, n.Images(t), "what was repaired is still known to be ours")
	})
}

func TestRepairStaysWithinTheRelease(t *testing.T) {
	old, release := repotest.Sample()
	victim, bystander := release.Archives[0].Images[1].Name, old.Archives[0].Images[2]
	unavailable := old.Archives[0].Images[1]
	onEachContainerd(t, release, func(t *testing.T, n testNode) {
		n.install(old.Archives[0])
		testkit.Rot(t, n.blobFile(n.Images(t)[bystander.Name].Target.Digest))
		n.preload("--deep")
		n.Collect(t)
		assert.FileExists(t, n.blobFile(bystander.Layers[1].DiffID()), "discarding its manifest would let its layers go")

		_, incomplete := repotest.Sample()
		incomplete.Archives[0].Listed = append(incomplete.Archives[0].Names(), unavailable.Name)
		lacking := testNode{n.Containerd, t, harness.Serve(t, incomplete.Dir(t)).URL}
		testkit.Rot(t, n.blobFile(unavailable.Layers[1].DiffID()))
		assert.Equal(t, []string{unavailable.Name}, lacking.audit(0).ByNameOnly)
		assert.Equal(t, []string{unavailable.Name}, faultNames(lacking.audit(3, "--deep").Faults))
		nodeRun[api.PreloadResult](lacking, 1, "preload", "--deep")
		assert.FileExists(t, n.blobFile(unavailable.Layers[1].DiffID()), "the repo could not replace it")

		layer := n.manifest(victim).Layers[1]
		data, err := os.ReadFile(n.blobFile(layer.Digest))
		require.NoError(t, err)
		require.NoError(t, content.WriteBlob(namespaces.WithNamespace(t.Context(), "other"), n.Client.ContentStore(), "held",
			bytes.NewReader(data), layer, content.WithLabels(map[string]string{"containerd.io/gc.root": "held"})))
		testkit.Rot(t, n.blobFile(layer.Digest))
		_, message := nodeRun[api.PreloadResult](n, 1, "preload", "--deep")
		assert.Contains(t, message, "another of its namespaces")
	})
}

func TestLostPinsAreSetAgainAndOutlivedOnesShown(t *testing.T) {
	old, release := repotest.Sample()
	imported, restarted := release.Archives[0].Images[1].Name, release.Archives[2].Images[0].Name
	onEachContainerd(t, release, func(t *testing.T, n testNode) {
		root := setRelease(t, t.TempDir(), old.Version)
		// An import replaces all of a name's labels, and RKE2's restart clears only CRI's.
		losePins := func() {
			for name, field := range map[string]string{imported: "labels", restarted: "labels." + criPin} {
				_, err := n.Client.ImageService().Update(t.Context(), images.Image{Name: name}, field)
				require.NoError(t, err)
			}
		}
		nodeRun[api.PreloadResult](n, 3, "preload", "--dry-run", "--pin-image", imported)
		n.preload("--pin", "--host-root", root)
		all := n.pinned()
		audit := n.audit(0, "--host-root", root)
		assert.Empty(t, slices.Concat(audit.LostPins, audit.OutlivedPins, audit.MissingArchives))

		losePins()
		lost := []string{imported, restarted}
		assert.Equal(t, lost, n.preload("--dry-run").LostPins)
		assert.Equal(t, lost, n.audit(0, "--host-root", root).LostPins)
		assert.NotContains(t, n.text("audit"), "Clean")
		assert.Equal(t, lost, n.preload("--host-root", root).LostPins)
		assert.ElementsMatch(t, all, n.pinned())

		setRelease(t, root, release.Version)
		assert.ElementsMatch(t, all, n.audit(0, "--host-root", root).OutlivedPins)
		losePins()
		assert.Empty(t, n.preload("--host-root", root).LostPins, "the upgrade is over")
		before := slices.Collect(maps.Keys(n.Images(t)))
		nodeRun[api.UndoResult](n, 3, "preload", "--undo", "--host-root", root)
		assert.ElementsMatch(t, before, slices.Collect(maps.Keys(n.Images(t))))

		setRelease(t, root, old.Version)
		nodeRun[api.UnpinResult](n.withoutRepo(), 0, "preload", "--unpin")
		audit = n.audit(0, "--host-root", root)
		assert.Empty(t, slices.Concat(audit.LostPins, audit.OutlivedPins), "a released pin is not lost")
	})
}
