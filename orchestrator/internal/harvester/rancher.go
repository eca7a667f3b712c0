package harvester

import (
	"context"
	"errors"

	"sigs.k8s.io/controller-runtime/pkg/client"
)

// LocalCluster names the provisioning Cluster that is Harvester itself.
const LocalCluster = "local"

// The type, label and annotations of the Secrets through which Rancher drives each machine.
const (
	MachinePlanSecretType = "rke.cattle.io/machine-plan" //nolint:gosec // This is the name of a type, not a credential.
	LabelMachineName      = "rke.cattle.io/machine-name"
	AnnotationDrain       = "rke.cattle.io/drain-options"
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

// ListMachines reads the machines through whichever version of their API Rancher serves. It
// returns ErrNotInstalled if Rancher serves none.
func ListMachines(ctx context.Context, reader client.Reader) ([]Machine, error) {
	machines, err := Machines.ListStrict(ctx, reader)
	if errors.Is(err, ErrNotInstalled) {
		return LegacyMachines.ListStrict(ctx, reader)
	}
	return machines, err
}

// CAPICluster is the Cluster API's Cluster, which Rancher derives from its provisioning Cluster.
type CAPICluster struct {
	Object `json:",inline"`
	Spec   struct {
		Paused bool `json:"paused"`
	} `json:"spec"`
	Status struct {
		Phase string `json:"phase"`
	} `json:"status"`
}

// FindCAPICluster reads the local Cluster as ListMachines reads the machines. It returns nil if
// the Cluster does not exist.
func FindCAPICluster(ctx context.Context, reader client.Reader) (*CAPICluster, error) {
	cluster, err := CAPIClusters.FindStrict(ctx, reader, LocalCluster)
	if errors.Is(err, ErrNotInstalled) {
		return LegacyCAPIClusters.FindStrict(ctx, reader, LocalCluster)
	}
	return cluster, err
}

// Bundle is a set of resources that Fleet deploys.
type Bundle struct {
	Object `json:",inline"`
	Spec   struct {
		Helm *struct{} `json:"helm"`
	} `json:"spec"`
	Status struct {
		// Summary counts the Bundle's deployments, each of which is in exactly one state.
		Summary struct {
			Ready        int `json:"ready"`
			DesiredReady int `json:"desiredReady"`
		} `json:"summary"`
	} `json:"status"`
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
		// The other fields are copied from the chart's Bundle, so ObservedGeneration cannot be
		// compared with the chart's own generation.
		ObservedGeneration int64 `json:"observedGeneration"`
		Unavailable        int   `json:"unavailable"`
		Summary            struct {
			Ready int `json:"ready"`
		} `json:"summary"`
	} `json:"status"`
}
