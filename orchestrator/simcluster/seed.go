//go:build integration || bench

package simcluster

import (
	"context"
	"crypto/sha512"
	"encoding/hex"
	"fmt"
	"net"
	"os"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/harvester-upgrade-repo/upgrade-repo/internal/testkit/standin"
	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/upgradeplan"
	"github.com/harvester-upgrade-repo/upgrade-repo/repo/repotest"
)

// Each of these is the start of a manifest for one object of a new cluster. Append the fields
// to change, and pass the result to Apply.
const (
	Provisioning  = "apiVersion: provisioning.cattle.io/v1\nkind: Cluster\nmetadata: {name: local, namespace: fleet-local}\n"
	Version       = "apiVersion: harvesterhci.io/v1beta1\nkind: Version\nmetadata: {name: v1.8.0, namespace: harvester-system}\n"
	ServerVersion = "apiVersion: harvesterhci.io/v1beta1\nkind: Setting\nmetadata: {name: server-version}\n"
	Replenishment = "apiVersion: longhorn.io/v1beta2\nkind: Setting\nmetadata: {name: replica-replenishment-wait-interval, namespace: longhorn-system}\n"
	Descheduler   = "apiVersion: harvesterhci.io/v1beta1\nkind: Addon\nmetadata: {name: descheduler, namespace: kube-system}\n"
	Chart         = "apiVersion: management.cattle.io/v3\nkind: ManagedChart\nmetadata: {name: harvester, namespace: fleet-local}\n"
)

// FirstGeneration is the provisionGeneration of a new cluster.
const FirstGeneration = 4

// firstKubernetes is the kubernetesVersion of a new cluster.
const firstKubernetes = "v1.34.3+rke2r3"

const clusterObjects = Provisioning + `spec: {kubernetesVersion: ` + firstKubernetes + `, rkeConfig: {provisionGeneration: %d}}
status: {ready: true}
---
apiVersion: cluster.x-k8s.io/v1beta2
kind: Cluster
metadata: {name: local, namespace: fleet-local}
status: {phase: Provisioned}
---
apiVersion: fleet.cattle.io/v1alpha1
kind: Bundle
metadata: {name: mcc-harvester, namespace: fleet-local}
spec: {helm: {releaseName: harvester}}
status: {summary: {desiredReady: 1, ready: 1}}
---
apiVersion: v1
kind: Secret
metadata: {name: local-kubeconfig, namespace: fleet-local, labels: {cluster.x-k8s.io/cluster-name: local}}
---
` + Version + `spec: {isoURL: "http://127.0.0.1:1/never-fetched.iso", isoChecksum: "%s"}
---
` + ServerVersion + `value: v1.7.1
---
` + Replenishment + `value: "600"
---
` + Descheduler + `spec: {enabled: true, chart: descheduler, repo: r, version: v, valuesContent: ""}
status: {status: AddonDeploySuccessful}
---
` + Chart + `spec: {values: {kubevirt: {spec: {workloadUpdateStrategy: {workloadUpdateMethods: [LiveMigrate]}}}}}
status: {conditions: [{type: Ready, status: "True"}]}
---
apiVersion: discovery.k8s.io/v1
kind: EndpointSlice
metadata: {name: kubernetes, namespace: default, labels: {kubernetes.io/service-name: kubernetes}}
addressType: IPv4
endpoints: [{addresses: [192.0.2.9]}, {addresses: [` + apiServerIP + `], conditions: {ready: true}}]
`

const nodeObjects = `
apiVersion: v1
kind: Node
metadata: {name: %[1]s, labels: {harvesterhci.io/managed: "true", kubernetes.io/hostname: %[1]s}, annotations: {cluster.x-k8s.io/machine: of-%[1]s, rke2.io/internal-ip: 127.0.0.1}}
status:
  conditions: [{type: Ready, status: "True"}]
  nodeInfo: {osImage: Harvester v1.7.1}
  addresses: [{type: InternalIP, address: 127.0.0.1}]
  daemonEndpoints: {kubeletEndpoint: {Port: %[2]s}}
---
apiVersion: cluster.x-k8s.io/v1beta2
kind: Machine
metadata: {name: of-%[1]s, namespace: fleet-local}
spec: {clusterName: local, bootstrap: {dataSecretName: bootstrap}, infrastructureRef: {apiGroup: rke.cattle.io, kind: CustomMachine, name: %[1]s}}
status: {phase: Running, nodeRef: {name: %[1]s}}
---
apiVersion: v1
kind: Secret
type: rke.cattle.io/machine-plan
metadata: {name: plan-%[1]s, namespace: fleet-local, labels: {rke.cattle.io/machine-name: of-%[1]s}}
`

// testKinds lists, by API version, every kind that tests create and its namespaces.
var testKinds = map[string]map[string][]string{
	"v1":                        {"Node": {""}, "Secret": {"fleet-local"}, "Pod": {"harvester-system"}, "ConfigMap": {"harvester-system"}, "Service": {"harvester-system"}},
	"apps/v1":                   {"Deployment": {"harvester-system", "default"}, "ReplicaSet": {"default"}},
	"batch/v1":                  {"Job": {"harvester-system"}, "CronJob": {"default"}},
	"discovery.k8s.io/v1":       {"EndpointSlice": {"harvester-system", "default"}},
	"provisioning.cattle.io/v1": {"Cluster": {"fleet-local"}},
	"cluster.x-k8s.io/v1beta2":  {"Machine": {"fleet-local"}, "Cluster": {"fleet-local"}},
	"fleet.cattle.io/v1alpha1":  {"Bundle": {"fleet-local"}},
	"management.cattle.io/v3":   {"ManagedChart": {"fleet-local"}},
	"upgrade.cattle.io/v1":      {"Plan": {"cattle-system"}},
	"longhorn.io/v1beta2":       {"Volume": {"longhorn-system"}, "Setting": {"longhorn-system"}},
	"kubevirt.io/v1":            {"VirtualMachine": {"default"}, "VirtualMachineInstance": {"default"}},
	"harvesterhci.io/v1beta1": {
		"Version": {"harvester-system"}, "VirtualMachineImage": {"harvester-system"}, "Upgrade": {"harvester-system"}, "Setting": {""},
		"Addon": {"kube-system"}, "VirtualMachineBackup": {"default"}, "ScheduleVMBackup": {"default"},
	},
}

// SampleSum is the SHA-512 of the sample ISO.
func (c *Cluster) SampleSum() string {
	iso, err := os.ReadFile(repotest.SampleISO())
	require.NoError(c.t, err)
	sum := sha512.Sum512(iso)
	return hex.EncodeToString(sum[:])
}

// Reset restores the objects of a new cluster. It keeps the Service of the webhooks.
func (c *Cluster) Reset() {
	c.t.Helper()
	ctx := context.Background()
	// The API server takes a moment to forget the last test's webhooks.
	c.Eventually(func(t *assert.CollectT) {
		probe := &upgradeplan.UpgradePlan{Spec: upgradeplan.Spec{Version: "any"}}
		probe.Name, probe.Annotations = "probe", map[string]string{upgradeplan.AnnotationSkipWebhook: "true"}
		require.NoError(t, c.Client.Create(ctx, probe, client.DryRunAll))
		var plans upgradeplan.List
		require.NoError(t, c.Client.List(ctx, &plans))
		for _, plan := range plans.Items {
			assert.NoError(t, client.IgnoreNotFound(c.Client.Delete(ctx, &plan)))
			assert.NoError(t, client.IgnoreNotFound(c.Client.Patch(ctx, &plan, client.RawPatch(types.MergePatchType, []byte(`{"metadata":{"finalizers":null}}`)))))
		}
	})
	var group errgroup.Group
	for apiVersion, kinds := range testKinds {
		for kind, namespaces := range kinds {
			for _, namespace := range namespaces {
				group.Go(func() error { return c.deleteAll(ctx, apiVersion, kind, namespace) })
			}
		}
	}
	require.NoError(c.t, group.Wait())

	_, kubeletPort, err := net.SplitHostPort(c.kubelet.Listener.Addr().String())
	require.NoError(c.t, err)
	manifest := fmt.Sprintf(clusterObjects, FirstGeneration, c.SampleSum())
	for _, node := range c.Nodes {
		manifest += "---" + fmt.Sprintf(nodeObjects, node, kubeletPort)
	}
	objects, err := standin.Parse(manifest)
	require.NoError(c.t, err)
	group.SetLimit(8)
	for _, object := range objects {
		group.Go(func() error { return standin.Apply(ctx, c.Client, object) })
	}
	require.NoError(c.t, group.Wait())
}

func (c *Cluster) deleteAll(ctx context.Context, apiVersion, kind, namespace string) error {
	object := standin.Object(apiVersion, kind, "", "")
	options := []client.DeleteAllOfOption{client.InNamespace(namespace), client.GracePeriodSeconds(0), client.PropagationPolicy("Background")}
	if kind == "Service" {
		options = append(options, client.HasLabels{planLabel})
	}
	return c.Client.DeleteAllOf(ctx, object, options...)
}
