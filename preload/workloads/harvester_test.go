package workloads_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/harvester-upgrade-repo/upgrade-repo/preload/workloads"
)

func TestAnUpgradeReplacesImagesOnlyInHarvestersOwnWorkloads(t *testing.T) {
	const old, added = "r.io/old:1", "r.io/added-by-the-user:1"
	helm := func(release string) string { return "annotations: {meta.helm.sh/release-name: " + release + "}" }
	owner := func(apiVersion, kind, name string) string {
		return fmt.Sprintf("ownerReferences: [{apiVersion: %s, kind: %s, name: %s}]", apiVersion, kind, name)
	}
	objects := []struct {
		replaced                        bool
		kind, namespace, name, metadata string
	}{
		{true, "Deployment", "cattle-fleet-system", "fleet-controller", ""},
		{true, "DaemonSet", "longhorn-system", "longhorn-manager", ""},
		{true, "Deployment", "harvester-system", "harvester-load-balancer", helm("harvester")},
		{true, "Pod", "harvester-system", "balancer", owner("apps/v1", "ReplicaSet", "harvester-load-balancer-5d9c7")},
		{true, "Pod", "cattle-system", "rancher-x", owner("apps/v1", "ReplicaSet", "rancher-5d9c7")},
		{true, "DaemonSet", "kube-system", "rke2-canal", helm("rke2-canal")},
		{true, "Job", "kube-system", "helm-install-rke2-canal", owner("helm.cattle.io/v1", "HelmChart", "rke2-canal")},
		{true, "Pod", "kube-system", "etcd-n1", "labels: {tier: control-plane}, " + owner("v1", "Node", "n1")},
		{true, "Pod", "longhorn-system", "instance-manager-1", owner("longhorn.io/v1beta2", "InstanceManager", "instance-manager-1")},

		{false, "CronJob", "team-a", "backup", ""},
		{false, "CronJob", "kube-system", "backup", ""},
		{false, "DaemonSet", "harvester-system", "agent", helm("site-agent")},
		{false, "Deployment", "team-a", "rancher", helm("rancher")},
		{false, "Job", "cattle-system", "apply-site-ca", owner("upgrade.cattle.io/v1", "Plan", "site-ca")},
		{false, "Pod", "kube-system", "backup-x", "labels: {release: harvester}, " + owner("batch/v1", "Job", "backup-2901")},
		{false, "Pod", "kube-system", "static-n1", owner("v1", "Node", "n1")},
		{false, "Job", "kube-system", "circle", owner("batch/v1", "Job", "circle")},
	}
	var dump strings.Builder
	for _, o := range objects {
		fmt.Fprintf(&dump, "---\nkind: %s\nmetadata: {namespace: %s, name: %s, %s}\nspec: {containers: [{image: %s}, {image: %s}]}\n",
			o.kind, o.namespace, o.name, o.metadata, old, added)
	}
	found, err := workloads.Read(strings.NewReader(dump.String()))
	require.NoError(t, err)
	require.Len(t, found, len(objects))
	after := workloads.UsersAfterUpgrade(found, []string{old})
	for i, workload := range found {
		assert.Contains(t, after[added], workload.String())
		assert.Equal(t, objects[i].replaced, !slices.Contains(after[old], workload.String()), workload.String())
	}
}

func TestAVMsPodGetsANewLauncherButKeepsItsDisks(t *testing.T) {
	images := []string{"r.io/disk:1", "r.io/virt-launcher:1"}
	pod, err := workloads.ReadObject(fmt.Appendf(nil, `{"kind": "Pod", "metadata": {"labels": {"kubevirt.io": "virt-launcher"}},
		"spec": {"containers": [{"image": %q}, {"image": %q}]}}`, images[0], images[1]))
	require.NoError(t, err)
	assert.Equal(t, map[string][]string{images[0]: {"Pod"}}, workloads.UsersAfterUpgrade([]workloads.Workload{pod}, images))
}
