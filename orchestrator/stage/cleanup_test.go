package stage

import (
	"encoding/json"
	"errors"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/internal/fakecluster"
	"github.com/harvester-upgrade-repo/upgrade-repo/repo/api"
)

func deployment(name, image string) fakecluster.Object {
	return fakecluster.Object{Kind: "Deployment", Key: "apps/" + name, Fields: "spec: {replicas: 0, template: {spec: {containers: [{image: '" + image + "'}]}}}"}
}

func TestCleanupWaitsForTheWholeCluster(t *testing.T) {
	for message, state := range map[string]objects{
		"it runs v1.7.1":              upgraded[1:],
		"node3 runs Harvester v1.7.1": upgraded[:3],
		"no Setting server-version":   append(slices.Clone(upgraded), running("''")),
	} {
		clusterTest(t, plainMirror, state, func(t *testing.T, c *cluster) {
			_, err := c.Cleanup(t.Context(), CleanupOptions{Scope: Scope{Nodes: []string{"node1"}}, From: "v1.7.1", Apply: true})
			require.ErrorIs(t, err, ErrNotUpgraded)
			assert.ErrorContains(t, err, message)
			assert.Empty(t, c.jobs)
		})
	}
}

func TestCleanupActsOnlyWhenTold(t *testing.T) {
	for apply, flags := range map[bool]string{false: " --unstage --output json --repo", true: " --unstage --output json --yes --repo"} {
		clusterTest(t, plainMirror, upgraded, func(t *testing.T, c *cluster) {
			report, err := c.Cleanup(t.Context(), CleanupOptions{From: "v1.7.1", Apply: apply})
			require.NoError(t, err)
			assert.Equal(t, !apply, report.DryRun)
			assert.Equal(t, "docker.io/rancher/fleet:v0.14.1", report.Nodes[2].Images[0].Name)
			assert.Equal(t, allNodes, c.nodesOf("cleanup"))
			assert.Contains(t, c.jobs[0].args, flags)
			var plan api.Cleanup
			require.NoError(t, json.Unmarshal(c.jobs[0].secret["file-"+planFile], &plan))
			assert.Contains(t, plan.Remove, "docker.io/rancher/harvester:v1.7.1")
			c.assertNothingLeft()
		})
	}
}

func TestCleanupKeepsWhatIsNamedWhenANodesTurnComes(t *testing.T) {
	pod := func(name, phase string) fakecluster.Object {
		return fakecluster.Object{Kind: "Pod", Key: "apps/" + name, Fields: "spec: {containers: [{image: 'pod/" + name + ":1'}]}, status: {phase: " + phase + "}"}
	}
	state := append(objects{deployment("early", "app/early:1"), pod("waiting", "Pending"), pod("ended", "Succeeded")}, upgraded...)
	clusterTest(t, plainMirror, state, func(t *testing.T, c *cluster) {
		c.on("cleanup", "node1", func(*outcome) { c.add(deployment("late", "app/late:1")) })
		_, err := c.Cleanup(t.Context(), CleanupOptions{Scope: Scope{Concurrency: 1}, From: "v1.7.1", Apply: true})
		require.NoError(t, err)
		kept := string(c.jobs[1].secret["file-"+workloadsFile])
		for _, name := range []string{"app/early", "app/late", "pod/waiting"} {
			assert.Contains(t, kept, "\ndocker.io/"+name+":1\n")
		}
		assert.NotContains(t, kept, "pod/ended")
	})
}

func TestNothingIsRemovedIfTheWorkloadsCannotBeRead(t *testing.T) {
	forbidden := errors.New("forbidden")
	for _, name := range []string{"cleanup", "unstage"} {
		clusterTest(t, plainMirror, changingVerbs[name].allowedBy, func(t *testing.T, c *cluster) {
			_, err := changingVerbs[name].call(t.Context(), c.connect(fakecluster.Failing(c.api, "CronJob", forbidden), plainMirror))
			require.ErrorIs(t, err, forbidden, name)
			assert.Empty(t, c.jobs)
			c.assertNothingLeft()
		})
	}
}

func TestCleanupFindsThePreviousRelease(t *testing.T) {
	upgrade := func(name, year, previous string) fakecluster.Object {
		return fakecluster.Object{Kind: "Upgrade", Key: "harvester-system/" + name, Fields: "metadata: {creationTimestamp: '" + year +
			"-01-01T00:00:00Z', labels: {harvesterhci.io/upgradeState: Succeeded}}, status: {previousVersion: " + previous + "}"}
	}
	for name, state := range map[string]objects{
		"the last Upgrade": {upgrade("a", "1998", "v1.7.1"), upgrade("b", "1997", "v1.6.1"), upgrade("retried", "1999", "v1.8.0")},
		"an UpgradePlan":   {{Kind: "UpgradePlan", Key: "up", Fields: "status: {currentPhase: Succeeded, previousVersion: v1.7.1}"}},
		"a node's images":  {node("node2", "status: {images: [{names: ['docker.io/rancher/harvester:v1.7.1']}]}")},
	} {
		clusterTest(t, plainMirror, append(state, upgraded...), func(t *testing.T, c *cluster) {
			report, err := c.Cleanup(t.Context(), CleanupOptions{})
			require.NoError(t, err, name)
			assert.Equal(t, "v1.7.1", report.From, name)
		})
	}
	clusterTest(t, plainMirror, upgraded, func(t *testing.T, c *cluster) {
		_, err := c.Cleanup(t.Context(), CleanupOptions{Apply: true})
		require.ErrorIs(t, err, ErrUnknownFrom)
		assert.Empty(t, c.jobs)
	})
}

func TestCleanupSaysWhereThePinsStay(t *testing.T) {
	clusterTest(t, plainMirror, upgraded, func(t *testing.T, c *cluster) {
		c.on("cleanup", "node2", func(o *outcome) { o.prints(api.CleanupResult{UpgradeAhead: "v1.8.1 is staged"}) })
		report, err := c.Cleanup(t.Context(), CleanupOptions{From: "v1.7.1", Apply: true})
		require.NoError(t, err)
		assert.Equal(t, "cleanup is done; our pins and archives stay, since v1.8.1 is staged", report.Nodes[1].Message)
	})
}

func TestCleanupRefusesAWrongPreviousRelease(t *testing.T) {
	clusterTest(t, plainMirror, upgraded, func(t *testing.T, c *cluster) {
		for from, message := range map[string]string{
			"1.8.0":  "1.8.0 is the release that the cluster runs now",
			"v0.9.0": "no image list of v0.9.0; name a release that its ISO lists (v1.7.1), or serve the ISO of v0.9.0 beside it",
		} {
			_, err := c.Cleanup(t.Context(), CleanupOptions{From: from, Apply: true})
			assert.ErrorContains(t, err, message)
		}
		assert.Empty(t, c.jobs)
	})
}
