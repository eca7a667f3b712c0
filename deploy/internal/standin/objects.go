//go:build cluster

package standin

import (
	"bytes"
	_ "embed"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"text/template"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/yaml"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// installedKubernetes is what the Cluster asks for at first. The rig's kubelets never change.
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
		Namespaces:    []string{harvesterNamespace, fleetNamespace, "cattle-system", "longhorn-system"},
		ManagedCharts: []string{"harvester", "harvester-crd", "rancher-monitoring-crd", "rancher-logging-crd"},
	}))
	for decoder := yaml.NewYAMLToJSONDecoder(&manifest); ; {
		object := &unstructured.Unstructured{}
		err := decoder.Decode(&object.Object)
		if errors.Is(err, io.EOF) {
			break
		}
		require.NoError(h.t, err)
		if object.Object != nil {
			require.NoError(h.t, h.createWithStatus(object), "%s %s", object.GetKind(), object.GetName())
		}
	}
	for _, node := range h.cluster.Nodes {
		require.NoError(h.t, h.adoptNode(node, version))
	}
	h.rolledOut = rollout{KubernetesVersion: installedKubernetes}
}

func (h *Harvester) createWithStatus(object *unstructured.Unstructured) error {
	status, hasStatus := object.Object["status"]
	if err := h.api.Create(h.t.Context(), object); err != nil || !hasStatus {
		return err
	}
	text, err := json.Marshal(status)
	if err != nil {
		return err
	}
	// Kinds without a status subresource took their status with the object.
	return client.IgnoreNotFound(h.api.Status().Patch(h.t.Context(), object, mergePatch(`{"status":`+string(text)+`}`)))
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
		h.api.Patch(h.t.Context(), &node, mergePatch(fmt.Sprintf(`{"metadata": {
			"labels": {"harvesterhci.io/managed": "true"},
			"annotations": {"cluster.x-k8s.io/machine": "custom-%s", "rke2.io/internal-ip": %q}}}`,
			name, node.Status.Addresses[0].Address))),
	)
}
