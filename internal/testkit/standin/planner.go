//go:build integration || bench || cluster

package standin

import (
	"context"
	"encoding/json"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// Rancher's annotations on a node's machine-plan Secret.
const (
	drainOptionsKey = "rke.cattle.io/drain-options"
	preDrainKey     = "rke.cattle.io/pre-drain"
	drainErrorKey   = "rke.cattle.io/drain-error"
	drainDoneKey    = "rke.cattle.io/drain-done"
	uncordonKey     = "rke.cattle.io/uncordon"
	postDrainKey    = "rke.cattle.io/post-drain"
)

// The hooks that the manager must register.
var (
	managerPreHook  = Hook{"management.harvesterhci.io/pre-hook"}
	managerPostHook = Hook{"management.harvesterhci.io/post-hook"}
)

// Role names the field of the Cluster's upgradeStrategy that applies to a node.
type Role string

// The roles that have drain options.
const (
	ControlPlane Role = "controlPlaneDrainOptions"
	Worker       Role = "workerDrainOptions"
)

// DrainOptions are the Cluster's drain options for one role.
type DrainOptions struct {
	Enabled, Force, IgnoreDaemonSets, DeleteEmptyDirData bool
	PreDrainHooks, PostDrainHooks                        []Hook
}

// Hook is an annotation of the machine-plan Secret that Rancher waits for.
type Hook struct{ Annotation string }

// Rollout holds the fields of the Cluster whose change makes Rancher restart every node.
type Rollout struct {
	KubernetesVersion   string
	ProvisionGeneration int64
}

// Restart records that Rancher has restarted RKE2 on a node.
type Restart struct {
	Node string
	// Drained means that the node was drained, and that both of the manager's hooks ran.
	Drained bool
}

// Nodes is the part of the planner that differs between real and simulated nodes.
type Nodes interface {
	// PlanSecret returns the name of the node's machine-plan Secret.
	PlanSecret(node string) string
	Cordon(ctx context.Context, node string) error
	Drain(ctx context.Context, node string, options DrainOptions) error
	// Uncordon reports false to keep the planner waiting. last is true for the roll's last node.
	Uncordon(ctx context.Context, node string, last bool) (done bool, err error)
	// Restarted is called when the planner has finished with a node.
	Restarted(Restart)
}

// LabelRealDrain on a machine-plan Secret says that Rancher's own machine-drain controller runs.
// The Planner then only asks for the drain and the uncordon.
const LabelRealDrain = "standin.test/real-drain"

// Planner stands in for Rancher's planner, and follows its pkg/capr/planner/drain.go. Each time
// the Cluster's Rollout changes, it has the nodes drained and restarted one at a time.
type Planner struct {
	// Reader may be a cache.
	Reader client.Reader
	Writer client.Writer
	Nodes  Nodes
	// Order lists the nodes in the order of their restarts. All have the same Role.
	Order []string
	Role  Role
	// Rollout is the last one that the planner has seen. Set it to the new cluster's.
	Rollout Rollout

	queue []string
	// restarted says that the first node of the queue has been drained and restarted.
	restarted bool
}

// Step makes the planner's next move, if it has one, and reports whether it wrote a Secret.
// It reads the drain options every time, so if they are removed during a roll, the remaining
// nodes restart without a drain.
func (p *Planner) Step(ctx context.Context) (wrote bool, err error) {
	cluster := Object("provisioning.cattle.io/v1", "Cluster", FleetNamespace, "local")
	if err := p.Reader.Get(ctx, client.ObjectKeyFromObject(cluster), cluster); err != nil {
		return false, client.IgnoreNotFound(err)
	}
	generation, _, _ := unstructured.NestedInt64(cluster.Object, "spec", "rkeConfig", "provisionGeneration")
	if wanted := (Rollout{Text(cluster, "spec", "kubernetesVersion"), generation}); wanted != p.Rollout {
		p.Rollout, p.queue = wanted, append(p.queue, p.Order...)
	}
	if len(p.queue) == 0 {
		return false, nil
	}

	field, _, _ := unstructured.NestedFieldNoCopy(cluster.Object, "spec", "rkeConfig", "upgradeStrategy", string(p.Role))
	token, err := json.Marshal(field)
	if err != nil {
		return false, err
	}
	var options DrainOptions
	if err := json.Unmarshal(token, &options); err != nil {
		return false, err
	}
	if !options.Enabled {
		for _, node := range p.queue {
			p.Nodes.Restarted(Restart{Node: node})
		}
		p.queue, p.restarted = nil, false
		return false, nil
	}
	return p.stepNode(ctx, p.queue[0], options, string(token))
}

func (p *Planner) stepNode(ctx context.Context, node string, options DrainOptions, token string) (wrote bool, err error) {
	secret := &corev1.Secret{}
	if err := p.Reader.Get(ctx, client.ObjectKey{Namespace: FleetNamespace, Name: p.Nodes.PlanSecret(node)}, secret); err != nil {
		return false, err
	}
	secret = secret.DeepCopy()
	annotations, restarted := secret.Annotations, p.restarted
	switch {
	case restarted && annotations[drainOptionsKey] == "":
		hooked := slices.Contains(options.PreDrainHooks, managerPreHook) && slices.Contains(options.PostDrainHooks, managerPostHook)
		p.Nodes.Restarted(Restart{Node: node, Drained: hooked})
		p.queue, p.restarted = p.queue[1:], false
		return p.Step(ctx)
	case !restarted && annotations[drainOptionsKey] != token:
		metav1.SetMetaDataAnnotation(&secret.ObjectMeta, drainOptionsKey, token)
	case !restarted && annotations[drainDoneKey] == token:
		annotations[uncordonKey], restarted = token, true
	case secret.Labels[LabelRealDrain] != "":
		return false, nil
	default:
		drain := machineDrain{nodes: p.Nodes, node: node, last: len(p.queue) == 1, annotations: annotations}
		if changed, err := drain.advance(ctx); err != nil || !changed {
			return false, err
		}
	}
	if err := p.Writer.Update(ctx, secret); apierrors.IsConflict(err) {
		// The Secret that was read is out of date. The next step reads it again.
		return false, nil
	} else if err != nil {
		return false, err
	}
	p.restarted = restarted
	return true, nil
}
