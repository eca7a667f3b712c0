// Package upgradeplan defines the UpgradePlan resource: its fields, phases, node states
// and annotations. The schema is that of Harvester's Upgrade Manager.
package upgradeplan

import (
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/utils/ptr"
)

// GroupVersionKind identifies the resource.
var GroupVersionKind = schema.GroupVersionKind{Group: "management.harvesterhci.io", Version: "v1beta1", Kind: "UpgradePlan"}

// AddToScheme registers UpgradePlan and its list.
func AddToScheme(scheme *runtime.Scheme) error {
	scheme.AddKnownTypes(GroupVersionKind.GroupVersion(), &UpgradePlan{})
	scheme.AddKnownTypeWithName(GroupVersionKind.GroupVersion().WithKind("UpgradePlanList"), &List{})
	metav1.AddToGroupVersion(scheme, GroupVersionKind.GroupVersion())
	return nil
}

// UpgradePlan is one upgrade of the cluster to one release.
//
// Copy a plan with DeepCopy. Unlike that of a generated Kubernetes type, its DeepCopyInto
// is the method of the embedded ObjectMeta, and copies only the metadata.
type UpgradePlan struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitzero"`

	Spec   Spec   `json:"spec"`
	Status Status `json:"status,omitzero"`
}

// List is a list of plans. Copy it with DeepCopyObject: its DeepCopy and DeepCopyInto are the
// methods of the embedded ListMeta, and do not copy the items.
type List struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitzero"`

	Items []UpgradePlan `json:"items"`
}

// Spec says which release to install, and how. Pointers distinguish an unset field
// from an empty one, which defaulting and the immutability rules depend on.
type Spec struct {
	// Version names a Version. It is not looked up when Image is set.
	Version string `json:"version,omitempty"`
	// Image names a VirtualMachineImage that already holds the ISO.
	Image *string `json:"image,omitempty"`
	// Upgrade is the tag of the payload image.
	Upgrade *string `json:"upgrade,omitempty"`
	// Force skips the eligibility check.
	Force              *bool               `json:"force,omitempty"`
	ImagePreloadOption *ImagePreloadOption `json:"imagePreloadOption,omitempty"`
	NodeUpgradeOption  *NodeUpgradeOption  `json:"nodeUpgradeOption,omitempty"`
	// RestoreVM restarts the VMs that were stopped because they cannot migrate.
	RestoreVM *bool `json:"restoreVM,omitempty"`
}

// ImagePreloadOption tunes the ImagePreload phase.
type ImagePreloadOption struct {
	// Concurrency is how many nodes preload at once: all if zero, none if negative.
	Concurrency *int `json:"concurrency,omitempty"`
}

// NodeUpgradeOption tunes the NodeUpgrade phase.
type NodeUpgradeOption struct {
	// PauseNodes names the nodes to hold before they are drained.
	PauseNodes []string `json:"pauseNodes,omitempty"`
}

// ImageName is the VirtualMachineImage that the user supplied, or empty.
func (s Spec) ImageName() string { return ptr.Deref(s.Image, "") }

// PayloadTag is the tag that the user chose for the payload image, or empty.
func (s Spec) PayloadTag() string { return ptr.Deref(s.Upgrade, "") }

// Forced reports whether the eligibility check is skipped.
func (s Spec) Forced() bool { return ptr.Deref(s.Force, false) }

// RestoresVMs reports whether stopped VMs are started again.
func (s Spec) RestoresVMs() bool { return ptr.Deref(s.RestoreVM, false) }

// PreloadConcurrency is the concurrency of preload, or zero when it is unset.
func (s Spec) PreloadConcurrency() int {
	return ptr.Deref(ptr.Deref(s.ImagePreloadOption, ImagePreloadOption{}).Concurrency, 0)
}

// PauseNodes lists the nodes to hold.
func (s Spec) PauseNodes() []string {
	return ptr.Deref(s.NodeUpgradeOption, NodeUpgradeOption{}).PauseNodes
}

// Pauses reports whether the node is to be held.
func (s Spec) Pauses(node string) bool { return slices.Contains(s.PauseNodes(), node) }

// Status says how far the upgrade has come.
type Status struct {
	Conditions                []metav1.Condition    `json:"conditions,omitempty"`
	CurrentPhase              Phase                 `json:"currentPhase,omitempty"`
	PhaseTransitionTimestamps []PhaseTransition     `json:"phaseTransitionTimestamps,omitempty"`
	ISOImageID                string                `json:"isoImageID,omitempty"`
	NodeUpgradeStatuses       map[string]NodeStatus `json:"nodeUpgradeStatuses,omitempty"`
	// PreviousVersion is the cluster's version when the plan started.
	PreviousVersion string `json:"previousVersion,omitempty"`
	// ProvisionGeneration is recorded before it is written to the provisioning Cluster.
	ProvisionGeneration *int64           `json:"provisionGeneration,omitempty"`
	ReleaseMetadata     *ReleaseMetadata `json:"releaseMetadata,omitempty"`
	// SingleNode is the node's name when the cluster has exactly one.
	SingleNode string `json:"singleNode,omitempty"`
	// Version is a copy, because Harvester may delete the Version while the plan runs.
	Version *ISO `json:"version,omitempty"`
}

// PhaseTransition records one change of phase.
type PhaseTransition struct {
	Phase     Phase       `json:"phase"`
	Timestamp metav1.Time `json:"phaseTransitionTimestamp"`
}

// ReleaseMetadata holds the versions in the release file of the ISO.
type ReleaseMetadata struct {
	Harvester            string `json:"harvester,omitempty"`
	HarvesterChart       string `json:"harvesterChart,omitempty"`
	OS                   string `json:"os,omitempty"`
	Kubernetes           string `json:"kubernetes,omitempty"`
	Rancher              string `json:"rancher,omitempty"`
	MonitoringChart      string `json:"monitoringChart,omitempty"`
	MinUpgradableVersion string `json:"minUpgradableVersion,omitempty"`
}

// ISO says where an ISO is and what its SHA-512 must be.
type ISO struct {
	URL      string `json:"isoURL"`
	Checksum string `json:"isoChecksum,omitempty"`
}
