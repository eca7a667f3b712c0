//go:build integration || bench

package main

import (
	"bytes"
	"context"
	"os"
	"os/exec"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/harvester-upgrade-repo/upgrade-repo/cmd/internal/cli"
	"github.com/harvester-upgrade-repo/upgrade-repo/internal/testkit"
	"github.com/harvester-upgrade-repo/upgrade-repo/internal/testkit/harness"
	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/simcluster"
	"github.com/harvester-upgrade-repo/upgrade-repo/repo/repotest"
)

// listenerVariable turns the test program into upgrade-manager. It names the listener that
// stands in for the API servers' port 6443.
const listenerVariable = "TEST_CERTIFICATE_LISTENER"

func TestMain(m *testing.M) {
	if listener := os.Getenv(listenerVariable); listener != "" {
		os.Exit(cli.Execute(context.Background(), newRootCommand(&connection{dial: simcluster.Dial(listener)})))
	}
	os.Exit(simcluster.Main(m))
}

// startManager runs `upgrade-manager run` as a process outside the cluster.
func startManager(t *testing.T, c *simcluster.Cluster) *os.Process {
	var log bytes.Buffer
	manager := exec.Command(os.Args[0], "run", "--kubeconfig", c.ManagerKubeconfig(), "--image", "example.test/upgrade-repo:v1",
		"--repo-url", c.RepoURL(), "--leader-elect=false", "--metrics-listen", testkit.FreeAddress(t), "--health-listen", "")
	manager.Env, manager.Stderr = []string{"ENABLE_WEBHOOKS=false", listenerVariable + "=" + c.CertificateAddress()}, &log
	require.NoError(t, manager.Start())
	t.Cleanup(func() {
		_, _ = manager.Process.Kill(), manager.Wait() // Both fail only because the process has ended.
		if t.Failed() {
			t.Logf("the manager's log:\n%s", &log)
		}
	})
	return manager.Process
}

// upgradeUndisturbed takes a cluster of the given size through a whole upgrade.
func upgradeUndisturbed(t *testing.T, nodes int) (simcluster.Observed, *os.Process) {
	c := simcluster.New(t, nodes)
	c.Animate()
	manager := startManager(t, c)
	c.Apply("{apiVersion: management.harvesterhci.io/v1beta1, kind: UpgradePlan, metadata: {name: up}, spec: {version: v1.8.0}}")
	require.EqualValues(t, "Succeeded", c.AwaitEnd("up").Status.CurrentPhase)
	require.Len(t, c.Observed().Drained, nodes)
	return c.Observed(), manager
}

// serveSample runs the real `isotool serve` of the sample ISO, and returns its URL.
func serveSample(t *testing.T, flags ...string) string {
	args := append([]string{"serve", repotest.SampleISO(), "--listen", "127.0.0.1:0", "--cache-dir", t.TempDir()}, flags...)
	return harness.StartServe(t, exec.Command(simcluster.Isotool(), args...)).URL
}
