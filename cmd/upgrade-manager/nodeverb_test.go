package main

import (
	"errors"
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"github.com/spf13/cobra"
	"github.com/stretchr/testify/assert"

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
	assert.Contains(t, runNodeVerb(t, stage.Report{}, stage.ErrUnknownFrom).stderr, "name it with --from")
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
