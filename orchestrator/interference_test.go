//go:build integration

package orchestrator_test

import (
	"context"
	"fmt"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/simcluster"
	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/upgradeplan"
)

func TestRemovedHooksArePutBack(t *testing.T) {
	const withoutHooks = simcluster.Provisioning + "spec: {rkeConfig: {upgradeStrategy: null}}"
	const finalizers = "{apiVersion: harvesterhci.io/v1beta1, kind: Upgrade, metadata: {name: up, namespace: harvester-system, finalizers: %s}}"
	s := newScene(t, 2)
	hooksReturn := func() {
		s.Eventually(func(t *assert.CollectT) { assert.JSONEq(t, ourStrategy, s.strategy()) })
		assert.Equal(t, "5", s.Field(simcluster.Provisioning, "spec", "rkeConfig", "provisionGeneration"))
	}
	s.Follow(script{Jobs: jobOutcomes{"pre-drain": {Runs: true}}})
	s.play(payloadISO, "")
	s.Await("up", func(status upgradeplan.Status) bool { return status.NodeState("node2") == upgradeplan.NodePreDraining })
	s.Apply(withoutHooks)
	hooksReturn()

	// Harvester removes the hooks before it lets a deleted Upgrade go.
	s.Apply(finalizers, "[example.test/harvester]")
	require.NoError(t, s.Client.Delete(context.Background(), s.Object(inertUpgrade)))
	plan := s.fails(upgradeplan.InertUpgradeLost)
	assert.Contains(t, strings.Join(s.Events(plan), "\n"), "Warning DrainHooksRestored")
	s.Apply(withoutHooks)
	s.Apply(finalizers, "null")
	hooksReturn()
}

func TestADeletedRepoComesBackForTheScripts(t *testing.T) {
	s := newScene(t, 1)
	s.Follow(script{Jobs: jobOutcomes{"cluster-upgrade": {Runs: true}}})
	s.play("", "")
	s.waitsFor("the cluster upgrade script")

	s.Follow(script{Jobs: jobOutcomes{"cluster-upgrade": {Runs: true}}, HoldRepo: true})
	for _, kind := range []string{"apiVersion: v1, kind: Service", "apiVersion: apps/v1, kind: Deployment"} {
		require.NoError(t, s.Client.Delete(context.Background(), s.Object("{"+kind+", metadata: {name: up-repo, namespace: harvester-system}}")))
	}
	s.waitsFor("the cluster upgrade script; the repo, which the scripts need, has no ready pod")
	assert.Subset(t, s.objects(), []string{"Deployment/up-repo", "Service/up-repo"})

	s.Follow(script{})
	s.succeeds()
	s.assertTidy()
}

func TestAFailedSingleNodeKeepsItsRKE2Archives(t *testing.T) {
	s := newScene(t, 1)
	s.Follow(script{Jobs: jobOutcomes{"single-node-upgrade": {Fails: true}}})
	s.play("", "")
	s.fails(upgradeplan.NodeUpgradeFailed)
	assert.Contains(t, s.args("teardown node1"), "--unpin")
	assert.NotContains(t, s.args("teardown node1"), "--unstage")
}

func TestASecondDrainIsExplainedAndNotWavedThrough(t *testing.T) {
	const secret = "{apiVersion: v1, kind: Secret, metadata: {name: plan-node2, namespace: fleet-local, annotations: {%s}}}"
	const again = `{"preDrainHooks":[{"annotation":"` + m + `pre-hook"}],"postDrainHooks":[{"annotation":"` + m + `post-hook"}]}`
	s := newScene(t, 2)
	s.Follow(script{HoldLastUncordon: true})
	s.play("", "")
	s.waitsFor("Rancher to uncordon the last node")
	s.Apply(secret, "rke.cattle.io/pre-drain: '"+again+"'")
	s.Follow(script{})
	s.waitsFor("Rancher asks to drain node2 again")
	assert.JSONEq(t, ourStrategy, s.strategy())

	s.Apply(secret, m+"pre-hook: '"+again+"', rke.cattle.io/post-drain: '"+again+"'")
	s.Eventually(func(t *assert.CollectT) {
		assert.Equal(t, strconv.Quote(again), s.Field(fmt.Sprintf(secret, ""), "metadata", "annotations", m+"post-hook"))
	})
	s.Apply(secret, "rke.cattle.io/pre-drain: null, rke.cattle.io/post-drain: null")
	s.succeeds()
}
