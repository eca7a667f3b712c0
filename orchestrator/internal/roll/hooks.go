package roll

import (
	"context"
	"encoding/json"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/internal/harvester"
	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/internal/kube"
	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/upgradeplan"
)

// hook is a pair of annotations on a machine's Secret. Rancher sets the request, and waits
// until the answer has the same value.
type hook struct{ request, answer string }

var (
	preDrainHook  = hook{harvester.AnnotationPreDrain, upgradeplan.Prefix + "pre-hook"}
	postDrainHook = hook{harvester.AnnotationPostDrain, upgradeplan.Prefix + "post-hook"}
)

// asked reports whether the Secret holds a request that names this hook. A failed built-in upgrade
// leaves requests for Harvester's hooks on nodes that Rancher has not picked for this roll.
func (h hook) asked(secret metav1.ObjectMeta) bool {
	var request harvester.DrainOptions
	return json.Unmarshal([]byte(secret.Annotations[h.request]), &request) == nil &&
		slices.Contains(slices.Concat(request.PreDrainHooks, request.PostDrainHooks), harvester.DrainHook{Annotation: h.answer})
}

func (h hook) pending(secret metav1.ObjectMeta) bool {
	return h.asked(secret) && secret.Annotations[h.request] != secret.Annotations[h.answer]
}

// release answers a pending request, which lets Rancher continue. The write fails if the
// Secret has changed since it was read. An answer written after Rancher has cleared the
// Secret would stay there, and let the next upgrade drain the node without its script.
func (h hook) release(ctx context.Context, writer client.Writer, secret metav1.ObjectMeta) error {
	if !h.pending(secret) {
		return nil
	}
	target := MachineSecret()
	target.Namespace, target.Name, target.ResourceVersion = secret.Namespace, secret.Name, secret.ResourceVersion
	return kube.Annotate(ctx, writer, target, h.answer, secret.Annotations[h.request])
}

// MachineSecret returns an empty object of the kind that holds the hooks. Only the metadata
// of these Secrets is ever read.
func MachineSecret() *metav1.PartialObjectMetadata {
	return &metav1.PartialObjectMetadata{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "Secret"}}
}

// machineSecrets holds the metadata of Rancher's Secrets, by the name of the machine.
type machineSecrets map[string]metav1.ObjectMeta

func listMachineSecrets(ctx context.Context, reader client.Reader) (machineSecrets, error) {
	list := &metav1.PartialObjectMetadataList{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "SecretList"}}
	if err := reader.List(ctx, list, client.InNamespace(harvester.FleetNamespace)); err != nil {
		return nil, err
	}
	secrets := make(machineSecrets, len(list.Items))
	for _, secret := range list.Items {
		if machine := secret.Labels[harvester.LabelMachineName]; machine != "" {
			secrets[machine] = secret.ObjectMeta
		}
	}
	return secrets, nil
}

func (s machineSecrets) of(node *corev1.Node) metav1.ObjectMeta {
	return s[node.Annotations[harvester.AnnotationMachine]]
}
