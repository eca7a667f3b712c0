package main

import (
	"errors"
	"fmt"
	"net"
	"path/filepath"
	"strings"
	"testing"

	"github.com/spf13/cobra"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/harvester-upgrade-repo/upgrade-repo/cmd/internal/cli"
	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/stage"
	"github.com/harvester-upgrade-repo/upgrade-repo/repo/api"
)

const closedMirror = "http://127.0.0.1:1"

func TestNodeVerbsRefuseWrongUsage(t *testing.T) {
	noCluster := "--kubeconfig=" + filepath.Join(t.TempDir(), "absent")
	for message, args := range map[string][]string{
		"MIRROR":                 {"audit"},
		"MIRROR must be the URL": {"unstage", "harvester.iso"},
		"--concurrency must be":  {"stage", closedMirror, "--concurrency=0"},
		"give a size":            {"stage", closedMirror, "--limit-rate=fast"},
		"is 20 bytes a second":   {"stage", closedMirror, "--limit-rate=20"},
		"is 0 bytes a second":    {"stage", closedMirror, "--limit-rate=0.5"},
		"--from is empty":        {"cleanup", closedMirror, "--yes", "--from="},
	} {
		got := execute(t.Context(), &connection{}, append(args, noCluster)...)
		assert.Equal(t, cli.ExitUsage, got.code, args)
		assert.Contains(t, got.stderr, message)
	}
}

// runNodeVerb runs a verb whose library call gives the report and the error.
func runNodeVerb(t *testing.T, report stage.Report, err error) result {
	kubeconfig := writeFile(t, "kubeconfig", "{current-context: c, contexts: [{name: c, context: {cluster: c}}], clusters: [{name: c, cluster: {server: '"+closedMirror+"'}}]}")
	root, cmd := &cobra.Command{Use: "upgrade-manager"}, &cobra.Command{Use: "verb"}
	cmd.RunE = addNodeVerbFlags(cmd, &connection{kubeconfig: kubeconfig}).run(func(*cobra.Command, *stage.Client) (stage.Report, error) { return report, err }, concludeStage)
	root.AddCommand(cmd)
	cli.Advise(root, advice)
	var stdout, stderr strings.Builder
	root.SetArgs([]string{"verb", closedMirror})
	root.SetOut(&stdout)
	root.SetErr(&stderr)
	code := cli.Execute(t.Context(), root)
	return result{code, stdout.String(), stderr.String()}
}

func TestNodeVerbsTellANoFromAFailure(t *testing.T) {
	for code, causes := range map[int][]error{
		cli.ExitNo:     {stage.ErrNodesRefused, stage.ErrUpgradeRunning, stage.ErrWrongRelease, stage.ErrNotEligible, stage.ErrNotUpgraded, stage.ErrUpgraded},
		cli.ExitFailed: {stage.ErrNodesFailed, stage.ErrLocked, stage.ErrUnknownFrom, &stage.MirrorError{Err: errors.New("down")}},
	} {
		for _, cause := range causes {
			assert.Equal(t, code, runNodeVerb(t, stage.Report{}, fmt.Errorf("%w: details", cause)).code, cause)
		}
	}
}

func TestNodeVerbsGiveTheNextStep(t *testing.T) {
	refused := &net.OpError{Op: "dial", Err: errors.New("connection refused")}
	forbidden := apierrors.NewForbidden(schema.GroupResource{Resource: "leases"}, "", errors.New("no"))
	for next, cause := range map[string]error{
		"name it with --from":                stage.ErrUnknownFrom,
		"check --kubeconfig and --context":   fmt.Errorf("%w: %w", stage.ErrNoHarvester, refused),
		"give an administrator's kubeconfig": fmt.Errorf("take Lease: %w", forbidden),
		"check that `isotool serve` runs":    &stage.MirrorError{Err: refused},
		"`upgrade-manager cleanup` releases": stage.ErrUpgraded,
	} {
		stderr := runNodeVerb(t, stage.Report{}, cause).stderr
		assert.Contains(t, stderr, next)
		assert.Equal(t, 1, strings.Count(stderr, ";"), stderr)
	}
}

func TestPrintedCommandsNameTheKubeconfigAndItsContext(t *testing.T) {
	const contexts = "{current-context: a, contexts: [{name: a, context: {cluster: c}}, {name: b, context: {cluster: c}}], clusters: [{name: c, cluster: {server: '" + closedMirror + "'}}]}"
	given, inEnvironment := writeFile(t, "given", contexts), writeFile(t, "exported", contexts)
	t.Setenv("KUBECONFIG", inEnvironment)
	t.Chdir(filepath.Dir(given))
	for want, cluster := range map[string]*connection{
		"--kubeconfig " + given + " --context b":         {kubeconfig: "given", context: "b"},
		"--kubeconfig " + inEnvironment + " --context a": {},
	} {
		cmd := &cobra.Command{}
		client, err := addNodeVerbFlags(cmd, cluster).open(cmd, closedMirror)
		require.NoError(t, err)
		assert.Equal(t, want, strings.Join(client.ClusterFlags, " "))
	}
}

func TestUnstageSaysWhatItFound(t *testing.T) {
	for want, found := range map[string]api.NodeReport{
		"Nothing of v1.8.0 was staged on 2 nodes.":   {},
		"v1.8.0 is no longer staged on 2 nodes.":     {Released: 1},
		"Some images of v1.8.0 stay on 1 of 2 nodes": {Changed: 3, Kept: 1},
	} {
		var text strings.Builder
		out := cli.NewTable(&text)
		concludeUnstage(out, stage.Report{Release: "v1.8.0", Nodes: []stage.NodeResult{{Report: &api.NodeReport{}}, {Report: &found}}})
		require.NoError(t, out.Flush())
		assert.Contains(t, text.String(), want)
	}
}

func TestNodeVerbsShowThePlanAndAFailedNodesLog(t *testing.T) {
	old := api.CleanupDecision{Name: "old:1", Remove: true, Reason: "not in v1.8.0"}
	got := runNodeVerb(t, stage.Report{Release: "v1.8.0", Nodes: []stage.NodeResult{
		{Name: "node1", Result: stage.OK, Message: "done", Images: []api.CleanupDecision{old, {Name: "named:1", Reason: "a workload"}, {Name: "new:1", Reason: "in v1.8.0"}}},
		{Name: "node2", Result: stage.Failed, Message: "no socket", Images: []api.CleanupDecision{old}, Log: "one\n\x1b[31mtwo", LogFile: "node2.log"},
	}}, stage.ErrNodesFailed)
	assert.Equal(t, `ACTION  IMAGE    NODES  REASON
keep    named:1  node1  a workload
remove  old:1    all    not in v1.8.0

The log of node2 ends with:
    one
"    \x1b[31mtwo"
All of it is in node2.log

NODE   RESULT  DETAIL
node1  ok      done
node2  failed  no socket

`, got.stdout)
}
