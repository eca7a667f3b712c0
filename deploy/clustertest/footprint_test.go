//go:build cluster

package clustertest

import (
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
)

// footprint returns one line for each thing that an upgrade may change and must then restore.
// It lists objects by kind and not by name, so it also finds leftovers that nobody expected.
func (c *cluster) footprint(t *testing.T) []string {
	t.Helper()
	lines := strings.Split(c.kubectl(t, "get", "--all-namespaces",
		"deployments,daemonsets,jobs,services,configmaps,secrets,persistentvolumeclaims,"+
			"virtualmachineimages,upgrades.harvesterhci.io,settings.longhorn.io,addons,managedcharts,clusters.provisioning.cattle.io",
		"--selector", "!management.harvesterhci.io/record-of", // A plan's record is meant to stay.
		"-o", `jsonpath={range .items[*]}{.kind} {.metadata.namespace}/{.metadata.name} {.value}{.spec.enabled}{.spec.paused}`+
			`{.spec.values}{.spec.rkeConfig.upgradeStrategy}{"\n"}{end}`), "\n")

	// The toolkit gives its list of stopped VMs to the plan, with which it stays.
	lines = slices.DeleteFunc(lines, regexp.MustCompile(`^ConfigMap \S+-restore-vm\s*$`).MatchString)

	var secrets corev1.SecretList
	require.NoError(t, c.api.List(t.Context(), &secrets))
	for _, secret := range secrets.Items {
		lines = append(lines, fmt.Sprint("annotations of ", secret.Name, " ", secret.Annotations))
	}
	var pods corev1.PodList
	require.NoError(t, c.api.List(t.Context(), &pods))
	for _, pod := range pods.Items {
		if pod.Labels[planLabel] != "" {
			lines = append(lines, "Pod "+pod.Name)
		}
	}
	for _, node := range c.nodes(t) {
		lines = append(lines, fmt.Sprint(node.Name, " ", node.Labels, node.Annotations, node.Spec.Taints, node.Spec.Unschedulable))
		lines = append(lines, c.hostFootprint(t, node.Name)...)
	}
	for i := range lines {
		lines[i] = strings.TrimSpace(lines[i])
	}
	return lines
}

func (c *cluster) hostFootprint(t *testing.T, node string) (lines []string) {
	t.Helper()
	for name, labels := range c.images(t, node) {
		for label := range strings.SplitSeq(labels, ",") {
			if strings.Contains(label, "pin") {
				lines = append(lines, fmt.Sprint(node, " image ", name, " ", label))
			}
		}
	}
	// Harvester keeps the copies in /var/lib/rancher/agent/images permanently, so they are not listed.
	for _, pattern := range []string{"rke2/agent/images/*", "rke2/server/manifests/*"} {
		files, err := filepath.Glob(filepath.Join(c.NodeRoot(node), "var/lib/rancher", pattern))
		require.NoError(t, err)
		lines = append(lines, files...)
	}
	return lines
}

// images maps the names in a node's containerd to their labels.
func (c *cluster) images(t *testing.T, node string) map[string]string {
	t.Helper()
	images := map[string]string{}
	for _, row := range strings.Split(output(t, c.NodeCommand(t.Context(), node, "ctr", "images", "ls")), "\n")[1:] {
		columns := strings.Fields(row)
		images[columns[0]] = columns[len(columns)-1]
	}
	return images
}

func (c *cluster) imageNames(t *testing.T, node string) []string {
	t.Helper()
	return slices.Sorted(maps.Keys(c.images(t, node)))
}

func (c *cluster) nodes(t *testing.T) []corev1.Node {
	t.Helper()
	var nodes corev1.NodeList
	require.NoError(t, c.api.List(t.Context(), &nodes))
	return nodes.Items
}

// requireFootprint waits for Kubernetes to collect what the manager deleted.
func (c *cluster) requireFootprint(t *testing.T, before []string) {
	t.Helper()
	eventually(t, func() (err error) {
		after := c.footprint(t)
		for _, line := range after {
			if !slices.Contains(before, line) {
				err = errors.Join(err, errors.New("left behind: "+line))
			}
		}
		for _, line := range before {
			if !slices.Contains(after, line) {
				err = errors.Join(err, errors.New("not restored: "+line))
			}
		}
		return err
	})
}
