//go:build cluster

package clustertest

import (
	"context"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"
)

// keepPodLogs hard-links every container's log into the cluster's logs, where it outlives its pod.
func (c *cluster) keepPodLogs(t *testing.T) {
	var keeper sync.WaitGroup
	keeper.Go(func() {
		wait.UntilWithContext(t.Context(), func(context.Context) {
			for _, node := range c.Nodes {
				pods := filepath.Join(c.NodeRoot(node), "var/log/pods") + "/"
				logs, _ := filepath.Glob(pods + "*/*/*.log")
				for _, log := range logs {
					name := "pod-" + strings.ReplaceAll(strings.TrimPrefix(log, pods), "/", "_")
					_ = os.Link(log, filepath.Join(c.Dir, "logs", name)) // This fails for a log that is linked already.
				}
			}
		}, pollInterval)
	})
	t.Cleanup(keeper.Wait)
}

// diagnose prints what a failed test's cluster looks like, before it is taken down.
func (c *cluster) diagnose(t *testing.T) {
	if !t.Failed() {
		return
	}
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	for _, command := range []string{
		"kubectl get nodes,pods,jobs --all-namespaces -o wide",
		"kubectl get upgradeplans -o yaml | tail -n 120",
		"kubectl events --all-namespaces --types Warning | tail -n 20",
		"tail -n 25 " + filepath.Join(c.Dir, "logs") + "/pod-*_upgrade-manager-*",
	} {
		out, _ := c.Command(ctx, "sh", "-c", command).CombinedOutput()
		t.Logf("$ %s\n%s", command, out)
	}
}
