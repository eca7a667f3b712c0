package stage

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/internal/fakecluster"
	"github.com/harvester-upgrade-repo/upgrade-repo/repo/api"
)

func TestUnstageRefusesOnceAnyPartRunsTheRelease(t *testing.T) {
	for _, part := range upgraded {
		clusterTest(t, plainMirror, objects{part}, func(t *testing.T, c *cluster) {
			_, err := c.Unstage(t.Context(), UnstageOptions{Scope: Scope{Nodes: []string{"node1"}}, Force: true})
			require.ErrorIs(t, err, ErrUpgraded)
			assert.Empty(t, c.jobs)
		})
	}
}

func TestUnstageLeavesANodeThatWouldLoseAWorkloadsImage(t *testing.T) {
	// The node that runs a bare pod keeps its image by itself, and no other node needs it.
	barePod := fakecluster.Object{Kind: "Pod", Key: "apps/trial", Fields: "spec: {containers: [{image: 'rancher/other:v1'}]}"}
	clusterTest(t, plainMirror, objects{deployment("fleet", "rancher/fleet:v0.15.0"), barePod}, func(t *testing.T, c *cluster) {
		c.on("plan", "node2", func(o *outcome) { o.prints(api.UndoResult{Removed: []string{"docker.io/rancher/other:v1"}}) })
		report, err := c.Unstage(t.Context(), UnstageOptions{})
		require.ErrorIs(t, err, ErrNodesRefused)
		assert.Equal(t, []Result{Refused, OK, Refused}, results(report))
		assert.Contains(t, report.Nodes[0].Message, "would lose docker.io/rancher/fleet:v0.15.0")
		assert.Equal(t, []string{"node2"}, c.nodesOf("unstage"))

		_, err = c.Unstage(t.Context(), UnstageOptions{Force: true})
		require.NoError(t, err)
		assert.Equal(t, allNodes, c.nodesOf("unstage")[1:])
		c.assertNothingLeft()
	})
}

func TestADryRunOfUnstageOnlyPlans(t *testing.T) {
	clusterTest(t, plainMirror, nil, func(t *testing.T, c *cluster) {
		_, err := c.Unstage(t.Context(), UnstageOptions{DryRun: true})
		require.NoError(t, err)
		require.Len(t, c.jobs, 3)
		for _, j := range c.jobs {
			assert.Contains(t, j.args, "preload --undo --dry-run ")
		}
	})
}

func TestUnstageNamesWhatStays(t *testing.T) {
	clusterTest(t, plainMirror, nil, func(t *testing.T, c *cluster) {
		c.behave = func(j job, o *outcome) {
			if j.node == "node2" {
				o.prints(api.UndoResult{Kept: []api.KeptName{{Name: "sha256:12", Reason: "in use"}, {Name: "app:2", Reason: "in use"}}})
			}
		}
		for dryRun, task := range map[bool]string{true: "plan", false: "unstage"} {
			report, err := c.Unstage(t.Context(), UnstageOptions{DryRun: dryRun})
			require.NoError(t, err)
			assert.Equal(t, task+" is done", report.Nodes[0].Message)
			assert.Equal(t, task+" is done: app:2 (in use)", report.Nodes[1].Message)
		}
	})
}
