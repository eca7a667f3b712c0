package harvester

import (
	"context"

	"sigs.k8s.io/controller-runtime/pkg/client"
)

// LocalCluster names the provisioning Cluster that is Harvester itself.
const LocalCluster = "local"

// The type, label and annotations of the Secrets through which Rancher drives each machine.
const (
	MachinePlanSecretType = "rke.cattle.io/machine-plan" //nolint:gosec // This is the name of a type, not a credential.
	LabelMachineName      = "rke.cattle.io/machine-name"
	AnnotationPreDrain    = "rke.cattle.io/pre-drain"
	AnnotationPostDrain   = "rke.cattle.io/post-drain"
	AnnotationDrainError  = "rke.cattle.io/drain-error"
)

// Cluster is Rancher's provisioning Cluster.
type Cluster struct {
	Object `json:",inline"`
	Spec   ClusterSpec `json:"spec"`
	Status struct {
		Ready bool `json:"ready"`
	} `json:"status"`
}

// ClusterSpec holds the fields that make Rancher restart the nodes when they change.
type ClusterSpec struct {
	KubernetesVersion string    `json:"kubernetesVersion"`
	RKEConfig         RKEConfig `json:"rkeConfig"`
}

// RKEConfig makes Rancher restart every node each time ProvisionGeneration rises.
type RKEConfig struct {
	ProvisionGeneration int64            `json:"provisionGeneration"`
	UpgradeStrategy     *UpgradeStrategy `json:"upgradeStrategy,omitempty"`
}

// UpgradeStrategy says how many nodes Rancher restarts at once and how it drains them.
type UpgradeStrategy struct {
	ControlPlaneConcurrency  string       `json:"controlPlaneConcurrency"`
	WorkerConcurrency        string       `json:"workerConcurrency"`
	ControlPlaneDrainOptions DrainOptions `json:"controlPlaneDrainOptions"`
	WorkerDrainOptions       DrainOptions `json:"workerDrainOptions"`
}

// DrainOptions configures the drain of one node.
type DrainOptions struct {
	Enabled            bool        `json:"enabled"`
	Force              bool        `json:"force"`
	IgnoreDaemonSets   bool        `json:"ignoreDaemonSets"`
	DeleteEmptyDirData bool        `json:"deleteEmptyDirData"`
	PreDrainHooks      []DrainHook `json:"preDrainHooks"`
	PostDrainHooks     []DrainHook `json:"postDrainHooks"`
}

// DrainHook makes Rancher wait until its drain request has been copied into this annotation of
// the machine's Secret.
type DrainHook struct {
	Annotation string `json:"annotation"`
}

// Machine is a Cluster API machine.
type Machine struct {
	Object `json:",inline"`
	Status struct {
		Phase   string `json:"phase"`
		NodeRef struct {
			Name string `json:"name"`
		} `json:"nodeRef"`
	} `json:"status"`
}

// ListMachines reads the machines through whichever version of their API Rancher serves.
func ListMachines(ctx context.Context, reader client.Reader) ([]Machine, error) {
	machines, err := Machines.List(ctx, reader)
	if err != nil || len(machines) > 0 {
		return machines, err
	}
	return LegacyMachines.List(ctx, reader)
}

// ManagedChart is a Helm chart that Fleet keeps installed.
type ManagedChart struct {
	Object `json:",inline"`
	Spec   struct {
		Paused bool `json:"paused"`
		// Values has no fixed type, because each chart defines its own.
		Values map[string]any `json:"values"`
	} `json:"spec"`
	Status struct {
		Conditions Conditions `json:"conditions"`
	} `json:"status"`
}
