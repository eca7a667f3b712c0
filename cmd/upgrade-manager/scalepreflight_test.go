//go:build bench

package main

import (
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/harvester-upgrade-repo/upgrade-repo/internal/testkit/target"
	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/preflight"
	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/simcluster"
)

const (
	preflightNodes, podsPerNode = 100, 50
	preflightTarget             = 10 * time.Second
)

func TestPreflightAtScale(t *testing.T) {
	c := simcluster.New(t, preflightNodes)
	fillNodes(t, c)
	mirror, kubeconfig := serveSample(t, "--sha512", c.SampleSum()), c.AdminKubeconfig()
	var podPages atomic.Int64
	c.Follow(simcluster.Script{Refuse: func(r *http.Request) int {
		if r.URL.Path == "/api/v1/pods" {
			podPages.Add(1)
			assert.NotEmpty(t, r.URL.Query().Get("limit"), "the pods must be listed in pages")
		}
		return 0
	}})
	timed := func(cmd *exec.Cmd) (time.Duration, []byte) {
		started := time.Now()
		output, err := cmd.Output()
		require.NoError(t, err, "%.4000s", output)
		return time.Since(started), output
	}
	var ours, peers []time.Duration
	for range 3 {
		podPages.Store(0)
		verb := exec.Command(os.Args[0], "preflight", mirror, "--kubeconfig", kubeconfig, "-o", "json")
		verb.Env = []string{listenerVariable + "=" + c.CertificateAddress()}
		took, output := timed(verb)
		var report preflight.Report
		require.NoError(t, json.Unmarshal(output, &report))
		require.Equal(t, preflight.Go, report.Verdict, "a run that skipped its reads proves nothing: %v", report.With(preflight.Skipped))
		require.Len(t, report.Nodes, preflightNodes)
		require.Greater(t, podPages.Load(), int64(1))

		peer, _ := timed(exec.Command("kubectl", "--kubeconfig", kubeconfig, "--cache-dir", t.TempDir(), "get", "nodes,deployments,pods", "-A", "-o", "json"))
		ours, peers = append(ours, took), append(peers, peer)
	}
	slices.Sort(ours)
	slices.Sort(peers)
	target.Report(t, os.Stdout, target.Row{
		Measure: fmt.Sprintf("preflight, %d nodes and %d pods", preflightNodes, preflightNodes*podsPerNode),
		Figure:  fmt.Sprintf("%.1f s; kubectl get %.1f s; %.2f times as long", ours[1].Seconds(), peers[1].Seconds(), float64(ours[1])/float64(peers[1])),
		Target:  "under " + preflightTarget.String(), Met: ours[1] < preflightTarget,
	})
}

// fillNodes gives each node a full list of images, and a Deployment whose pods run there.
func fillNodes(t *testing.T, c *simcluster.Cluster) {
	var group errgroup.Group
	group.SetLimit(16)
	for _, name := range c.Nodes {
		var node corev1.Node
		require.NoError(t, c.Client.Get(t.Context(), client.ObjectKey{Name: name}, &node))
		node.Status.NodeInfo.Architecture = "amd64"
		for i := range 50 {
			node.Status.Images = append(node.Status.Images, corev1.ContainerImage{Names: []string{fmt.Sprintf("example.test/held-%d:1", i)}, SizeBytes: 1 << 20})
		}
		require.NoError(t, c.Client.Status().Update(t.Context(), &node))

		meta := metav1.ObjectMeta{Namespace: "default", Name: name, Labels: map[string]string{"app": name}}
		spec := corev1.PodSpec{NodeName: name, Containers: []corev1.Container{{Name: "main", Image: "example.test/" + name + ":1"}}}
		require.NoError(t, c.Client.Create(t.Context(), &appsv1.Deployment{ObjectMeta: *meta.DeepCopy(), Spec: appsv1.DeploymentSpec{
			Selector: &metav1.LabelSelector{MatchLabels: meta.Labels}, Template: corev1.PodTemplateSpec{ObjectMeta: meta, Spec: spec},
		}}))
		meta.OwnerReferences = []metav1.OwnerReference{{APIVersion: "apps/v1", Kind: "ReplicaSet", Name: name + "-1", UID: node.UID, Controller: new(true)}}
		for i := range podsPerNode {
			pod := (&corev1.Pod{ObjectMeta: meta, Spec: spec}).DeepCopy()
			pod.Name = fmt.Sprintf("%s-1-%d", name, i)
			group.Go(func() error {
				if err := c.Client.Create(t.Context(), pod); err != nil {
					return err
				}
				pod.Status.Phase, pod.Status.Conditions = corev1.PodRunning, []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue}}
				pod.Status.ContainerStatuses = []corev1.ContainerStatus{{Name: "main", Ready: true, Image: spec.Containers[0].Image}}
				return c.Client.Status().Update(t.Context(), pod)
			})
		}
	}
	require.NoError(t, group.Wait())
}
