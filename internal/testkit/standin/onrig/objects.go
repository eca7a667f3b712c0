//go:build cluster

package onrig

import (
	"bytes"
	_ "embed"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"text/template"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/harvester-upgrade-repo/upgrade-repo/internal/testkit/standin"
)

// installedKubernetes is the Cluster's first kubernetesVersion. The rig's kubelets keep their own
// version, whatever the Cluster says.
const installedKubernetes = "v1.34.3+rke2r1"

//go:embed objects.yaml.tmpl
var objectsTemplate string

func (h *Harvester) install(version string) {
	var manifest bytes.Buffer
	require.NoError(h.t, template.Must(template.New("objects").Parse(objectsTemplate)).Execute(&manifest, struct {
		Version, Kubernetes              string
		Namespaces, ManagedCharts, Nodes []string
	}{
		Version: version, Kubernetes: installedKubernetes, Nodes: h.cluster.Nodes,
		Namespaces:    []string{standin.HarvesterNamespace, standin.FleetNamespace, "cattle-system", "longhorn-system"},
		ManagedCharts: []string{"harvester", "harvester-crd", "rancher-monitoring-crd", "rancher-logging-crd"},
	}))
	objects, err := standin.Parse(manifest.String())
	require.NoError(h.t, err)
	for _, object := range objects {
		require.NoError(h.t, standin.Apply(h.t.Context(), h.api, object), "%s %s", object.GetKind(), object.GetName())
	}
	for _, node := range h.cluster.Nodes {
		require.NoError(h.t, h.adoptNode(node, version))
	}
}

func (h *Harvester) adoptNode(name, version string) error {
	var node corev1.Node
	if err := h.api.Get(h.t.Context(), client.ObjectKey{Name: name}, &node); err != nil {
		return err
	}
	osRelease := fmt.Appendf(nil, "PRETTY_NAME=%q\n", "Harvester "+version)
	return errors.Join(
		os.WriteFile(filepath.Join(h.cluster.NodeRoot(name), "etc/os-release"), osRelease, 0o644),
		os.MkdirAll(filepath.Join(h.cluster.NodeRoot(name), "var/lib/rancher/rke2/server/manifests"), 0o755),
		h.api.Patch(h.t.Context(), &node, standin.MergePatch(fmt.Sprintf(`{"metadata": {
			"labels": {"harvesterhci.io/managed": "true"},
			"annotations": {"cluster.x-k8s.io/machine": "custom-%s", "rke2.io/internal-ip": %q}}}`,
			name, node.Status.Addresses[0].Address))),
	)
}
