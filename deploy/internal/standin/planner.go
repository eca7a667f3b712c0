//go:build cluster

package standin

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// Restart records that Rancher restarted RKE2 on a node.
type Restart struct {
	Node    string
	Drained bool
}

// Restarts lists every restart so far, in order.
func (h *Harvester) Restarts() []Restart {
	h.mu.Lock()
	defer h.mu.Unlock()
	return slices.Clone(h.restarts)
}

// rollout holds the fields of the Cluster whose change makes Rancher restart every node.
type rollout struct {
	KubernetesVersion   string
	ProvisionGeneration int
}

type clusterSpec struct {
	KubernetesVersion string `json:"kubernetesVersion"`
	RKEConfig         struct {
		ProvisionGeneration int `json:"provisionGeneration"`
		UpgradeStrategy     struct {
			// Every node of the rig counts as a control-plane node, as Harvester's first three do.
			Drain drainOptions `json:"controlPlaneDrainOptions"`
		} `json:"upgradeStrategy"`
	} `json:"rkeConfig"`
}

type drainOptions struct {
	Enabled            bool   `json:"enabled"`
	Force              bool   `json:"force"`
	IgnoreDaemonSets   bool   `json:"ignoreDaemonSets"`
	DeleteEmptyDirData bool   `json:"deleteEmptyDirData"`
	PreDrainHooks      []hook `json:"preDrainHooks"`
	PostDrainHooks     []hook `json:"postDrainHooks"`
}

type hook struct {
	Annotation string `json:"annotation"`
}

// plan plays Rancher's planner: when the Cluster changes, it takes the nodes through it in turn.
func (h *Harvester) plan(ctx context.Context) error {
	spec, err := h.clusterSpec(ctx)
	wanted := rollout{spec.KubernetesVersion, spec.RKEConfig.ProvisionGeneration}
	if err != nil || wanted == h.rolledOut {
		return err
	}
	for _, node := range h.cluster.Nodes {
		if err := h.restartNode(ctx, node); err != nil {
			return err
		}
	}
	h.rolledOut = wanted
	return nil
}

func (h *Harvester) clusterSpec(ctx context.Context) (clusterSpec, error) {
	var cluster struct {
		Spec clusterSpec `json:"spec"`
	}
	object := Object("provisioning.cattle.io/v1", "Cluster", fleetNamespace, "local")
	if err := h.api.Get(ctx, client.ObjectKeyFromObject(object), object); err != nil {
		return clusterSpec{}, err
	}
	err := runtime.DefaultUnstructuredConverter.FromUnstructured(object.Object, &cluster)
	return cluster.Spec, err
}

// restartNode reads the drain options afresh, so hooks removed in mid-roll leave the remaining
// nodes to restart undrained.
func (h *Harvester) restartNode(ctx context.Context, node string) error {
	spec, err := h.clusterSpec(ctx)
	if err != nil {
		return err
	}
	options := spec.RKEConfig.UpgradeStrategy.Drain
	restart := func() error {
		h.mu.Lock()
		defer h.mu.Unlock()
		h.restarts = append(h.restarts, Restart{node, options.Enabled})
		return nil
	}
	if !options.Enabled {
		return restart()
	}
	encoded, err := json.Marshal(options)
	if err != nil {
		return err
	}

	token := string(encoded)
	machine := machinePlan{h, node}
	ours := []string{"drain-options", "pre-drain", "drain-done", "uncordon", "post-drain"}
	for _, step := range []func() error{
		func() error { return machine.annotate(ctx, &token, rancherKeys("drain-options")) },
		func() error { return machine.cordon(ctx, true) },
		func() error { return machine.annotate(ctx, &token, rancherKeys("pre-drain")) },
		func() error { return machine.answered(ctx, token, options.PreDrainHooks) },
		func() error { return machine.drain(ctx, options) },
		func() error { return machine.annotate(ctx, &token, rancherKeys("drain-done")) },
		restart,
		func() error { return machine.annotate(ctx, &token, rancherKeys("uncordon", "post-drain")) },
		func() error { return machine.answered(ctx, token, options.PostDrainHooks) },
		func() error { return machine.cordon(ctx, false) },
		func() error {
			keys := rancherKeys(ours...)
			for _, hook := range slices.Concat(options.PreDrainHooks, options.PostDrainHooks) {
				keys = append(keys, hook.Annotation)
			}
			return machine.annotate(ctx, nil, keys)
		},
	} {
		if err := h.persist(ctx, step); err != nil {
			return err
		}
	}
	return nil
}

func rancherKeys(names ...string) (keys []string) {
	for _, name := range names {
		keys = append(keys, "rke.cattle.io/"+name)
	}
	return keys
}

// machinePlan is the planner's handle on one node and its machine-plan Secret.
type machinePlan struct {
	*Harvester
	node string
}

func (m machinePlan) secret() *corev1.Secret {
	return &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: fleetNamespace, Name: "custom-" + m.node + "-machine-plan"}}
}

// annotate sets each key to value, or removes it when value is nil.
func (m machinePlan) annotate(ctx context.Context, value *string, keys []string) error {
	annotations := map[string]*string{}
	for _, key := range keys {
		annotations[key] = value
	}
	text, err := json.Marshal(annotations)
	if err != nil {
		return err
	}
	return m.api.Patch(ctx, m.secret(), mergePatch(`{"metadata":{"annotations":`+string(text)+`}}`))
}

// answered succeeds once every hook's annotation holds the token, byte for byte.
func (m machinePlan) answered(ctx context.Context, token string, hooks []hook) error {
	secret := m.secret()
	if err := m.api.Get(ctx, client.ObjectKeyFromObject(secret), secret); err != nil {
		return err
	}
	if slices.ContainsFunc(hooks, func(h hook) bool { return secret.Annotations[h.Annotation] != token }) {
		return errNotYet
	}
	return nil
}

func (m machinePlan) cordon(ctx context.Context, unschedulable bool) error {
	node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: m.node}}
	return m.api.Patch(ctx, node, mergePatch(fmt.Sprintf(`{"spec":{"unschedulable":%t}}`, unschedulable)))
}

func (m machinePlan) drain(ctx context.Context, options drainOptions) error {
	_, err := m.cluster.Kubectl(ctx, "drain", m.node,
		fmt.Sprint("--force=", options.Force),
		fmt.Sprint("--ignore-daemonsets=", options.IgnoreDaemonSets),
		fmt.Sprint("--delete-emptydir-data=", options.DeleteEmptyDirData))
	return err
}
