//go:build integration

package e2e

import (
	"os"
	"path"
	"path/filepath"
	"slices"
	"testing"

	"github.com/opencontainers/go-digest"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/harvester-upgrade-repo/upgrade-repo/internal/testkit/harness"
	"github.com/harvester-upgrade-repo/upgrade-repo/repo/api"
	"github.com/harvester-upgrade-repo/upgrade-repo/repo/repotest"
)

func (n testNode) undo(args ...string) api.UndoResult {
	n.t.Helper()
	result, _ := nodeRun[api.UndoResult](n, 0, "preload", append(args, "--undo")...)
	return result
}

func (n testNode) targets() map[string]digest.Digest {
	targets := map[string]digest.Digest{}
	for name, record := range n.Images(n.t) {
		targets[name] = record.Target.Digest
	}
	return targets
}

func stagedFiles(t *testing.T, root string) []string {
	rke2, err := filepath.Glob(filepath.Join(root, rke2Dir, "*"))
	require.NoError(t, err)
	agent, err := filepath.Glob(filepath.Join(root, "var/lib/rancher/agent/images/*"))
	require.NoError(t, err)
	return slices.Concat(rke2, agent)
}

func TestUndoTakesBackOnlyWhatPreloadAdded(t *testing.T) {
	old, release := repotest.Sample()
	_, next := repotest.Sample()
	next.Version, next.Archives = "v1.8.1", next.Archives[1:3]
	nextRepo := harness.Serve(t, next.Dir(t)).URL
	used, moved := release.Archives[0].Images[1], release.Archives[0].Images[3].Name
	agent, rke2 := release.Archives[3], release.Archives[2]
	onEachContainerd(t, release, func(t *testing.T, n testNode) {
		root := setRelease(t, t.TempDir(), old.Version)
		theirs := harness.WriteFile(t, filepath.Join(root, "var/lib/rancher/agent/images", path.Base(agent.Path())), string(agent.Bytes()))
		n.install(old.Archives...)
		n.ctr("images", "tag", "docker.io/rancher/kubectl:v1.33.1", moved)
		n.ctr("images", "label", "docker.io/rancher/shell:v0.5.0", criPin+"=pinned")
		n.AwaitCRI(t)
		n.Collect(t)
		targets, blobs, pinned := n.targets(), n.blobs(), n.pinned()
		requireAsBefore := func() {
			t.Helper()
			require.Equal(t, targets, n.targets())
			require.Equal(t, blobs, n.blobs())
			require.Equal(t, pinned, n.pinned())
			require.Equal(t, []string{theirs}, stagedFiles(t, root))
		}
		assert.Empty(t, n.undo("--host-root", root).Removed)
		requireAsBefore()

		n.preload("--host-root", root, "--pin")
		plan := n.undo("--host-root", root, "--dry-run")
		assert.Empty(t, n.audit(0, "--host-root", root).MissingArchives, "a dry run removes nothing")
		done := n.undo("--host-root", root)
		plan.DryRun = false
		assert.Equal(t, plan, done)
		assert.Equal(t, []string{moved}, done.Restored)
		requireAsBefore()

		other := testNode{n.Containerd, t, nextRepo}
		n.preload("--host-root", root, "--pin")
		other.preload("--host-root", root, "--pin")
		n.createContainer("user", used.Name)
		assert.Contains(t, n.undo("--host-root", root).Kept, api.KeptName{Name: used.Name, Reason: "used by a container"})
		n.requireWhole(used.Name, used.ID().String())
		audit := other.audit(0, "--deep", "--host-root", root)
		assert.Empty(t, slices.Concat(audit.LostPins, audit.MissingArchives), "the other release is still staged")
		other.undo("--host-root", root)
		require.NoError(t, n.Client.ContainerService().Delete(t.Context(), "user"))
		n.undo("--host-root", root)
		requireAsBefore()

		// Harvester deletes RKE2's archives after an upgrade. The next release's copies are its own.
		n.preload("--host-root", root)
		archive := filepath.Join(root, rke2Dir, path.Base(rke2.Path()))
		require.NoError(t, os.Remove(archive))
		other.preload("--host-root", root)
		other.undo("--host-root", root)
		assert.NoFileExists(t, archive)
	})
}
