package main

import (
	"bytes"
	"context"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/harvester-upgrade-repo/upgrade-repo/cmd/internal/cli"
	"github.com/harvester-upgrade-repo/upgrade-repo/cmd/upgrade-manager/internal/multus"
	"github.com/harvester-upgrade-repo/upgrade-repo/metadata"
	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/upgradeplan"
)

type result struct {
	code           int
	stdout, stderr string
}

func execute(ctx context.Context, cluster *connection, args ...string) result {
	var stdout, stderr bytes.Buffer
	root := newRootCommand(cluster)
	root.SetArgs(args)
	root.SetOut(&stdout)
	root.SetErr(&stderr)
	code := cli.Execute(ctx, root)
	return result{code, stdout.String(), stderr.String()}
}

func writeFile(t *testing.T, name, content string) string {
	path := filepath.Join(t.TempDir(), name)
	require.NoError(t, os.WriteFile(path, []byte(content), 0o600))
	return path
}

func TestBadInputGetsOneLine(t *testing.T) {
	const iso = "http://127.0.0.1:1/harvester.iso"
	noCluster := "--kubeconfig=" + filepath.Join(t.TempDir(), "absent")
	version := writeFile(t, "version.yaml", "kind: Version\nmetadata: {name: v1.8.0}\nspec: {isoURL: "+iso+", isoChecksum: "+strings.Repeat("a", 128)+"}")
	for _, c := range []struct {
		args    []string
		code    int
		message string
	}{
		{[]string{"upgrade"}, cli.ExitUsage, "unknown command"},
		{[]string{"run"}, cli.ExitUsage, "--image is missing"},
		{[]string{"run", "--image", "Not An Image"}, cli.ExitUsage, "--image: "},
		{[]string{"run", "--image", "a", "--payload", "other"}, cli.ExitUsage, "use toolkit or iso"},
		{[]string{"run", "--image", "a", "--repo-url", "host"}, cli.ExitUsage, "--repo-url must be"},
		{[]string{"start"}, cli.ExitUsage, "SOURCE is missing"},
		{[]string{"preflight"}, cli.ExitUsage, "MIRROR is missing"},
		{[]string{"start", iso, "--sha512", ""}, cli.ExitUsage, "--sha512: "},
		{[]string{"start", iso, "--payload", "other"}, cli.ExitUsage, "toolkit or iso"},
		{[]string{"start", "absent.yaml"}, cli.ExitFailed, "absent.yaml: no such file or directory; give a version.yaml or the URL of an ISO"},
		{[]string{"start", writeFile(t, "local.iso", strings.Repeat("x", metadata.MaxDocumentSize+1))}, cli.ExitFailed, "`isotool serve` can give it"},
		{[]string{"start", "http://"}, cli.ExitUsage, "not a valid URL"},
		{[]string{"start", writeFile(t, "other.yaml", "kind: Pod")}, cli.ExitFailed, `other.yaml: no resource with "kind: Version"`},
		{[]string{"start", version, "--sha512", strings.Repeat("b", 128)}, cli.ExitFailed, "another checksum"},
		{[]string{"start", version, "--sha512", strings.Repeat("b", 128)}, cli.ExitFailed, "correct --sha512"},
		{[]string{"status", "-o", "yaml"}, cli.ExitUsage, "use text or json"},
		{[]string{"preflight", "mirror:8080"}, cli.ExitUsage, "MIRROR must be the URL"},
		{[]string{"preflight", "http://127.0.0.1:1", "-o", "html"}, cli.ExitUsage, "use text or json or markdown"},
		{[]string{"preflight", "http://127.0.0.1:1"}, cli.ExitFailed, "check --kubeconfig"},
		{[]string{"status"}, cli.ExitFailed, "check --kubeconfig"},
		{[]string{"multus-skip", "toggle"}, cli.ExitUsage, "invalid argument"},
	} {
		got := execute(t.Context(), &connection{}, append(c.args, noCluster)...)
		assert.Equal(t, c.code, got.code, c.args)
		assert.Contains(t, got.stderr, c.message)
		assert.Equal(t, 1, strings.Count(got.stderr, "\n"), got.stderr)
		assert.Empty(t, got.stdout)
	}
}

func TestMultusSkipFile(t *testing.T) {
	root := t.TempDir()
	path := filepath.Join(root, multus.SkipFile)
	multusSkip := func(action string) {
		require.Equal(t, result{}, execute(t.Context(), &connection{}, "multus-skip", action, "--host-root", root))
	}
	multusSkip("create")
	assert.NoDirExists(t, filepath.Dir(path), "a worker has no manifests folder, and gets none")

	require.NoError(t, os.MkdirAll(filepath.Dir(path), 0o700))
	multusSkip("create")
	multusSkip("create")
	assert.FileExists(t, path)
	multusSkip("remove")
	multusSkip("remove")
	assert.NoFileExists(t, path)

	require.NoError(t, os.WriteFile(path, nil, 0o600))
	multusSkip("create")
	multusSkip("remove")
	assert.FileExists(t, path, "an administrator's own file stays")

	elsewhere := filepath.Join(root, "elsewhere")
	require.NoError(t, os.Remove(path))
	require.NoError(t, os.Symlink(elsewhere, path))
	multusSkip("create")
	multusSkip("remove")
	assert.NoFileExists(t, elsewhere, "nothing is written through an administrator's link")
}

func TestStatusText(t *testing.T) {
	assert.Equal(t, `Plan:     up
Upgrade:  v1.7.1 to v1.8.0
Phase:    Failed
Cause:    NodeUpgradeFailed: node2: its last lines:
          "\x1b[31mred"
Next:     repair the cause, then run: upgrade-manager resume up

PHASE         STATE    TIME
NodeUpgrade   failed   1m30s
ImageCleanup  pending  -

NODE   STATE           PROGRESS
node1  PostDrained     -
node2  PreDrainFailed  its last lines:
`, renderSummary(upgradeplan.Summary{
		Name: "up", From: "v1.7.1", To: "v1.8.0", Phase: upgradeplan.Failed, Resumable: true,
		Failure: "NodeUpgradeFailed: node2: its last lines:\n\x1b[31mred",
		Stages: []upgradeplan.StageSummary{
			{Name: "NodeUpgrade", State: upgradeplan.StageFailed, Seconds: 90},
			{Name: "ImageCleanup", State: upgradeplan.StagePending},
		},
		Nodes: []upgradeplan.NodeSummary{
			{Name: "node1", NodeStatus: upgradeplan.NodeStatus{State: upgradeplan.NodePostDrained}},
			{Name: "node2", NodeStatus: upgradeplan.NodeStatus{State: upgradeplan.NodePreDrainFailed, Message: "its last lines:\nred"}},
		},
	}))
}
