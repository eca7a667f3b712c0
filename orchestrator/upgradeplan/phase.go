package upgradeplan

import (
	"slices"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
)

// Phase is a value of status.currentPhase.
type Phase string

// The phases, in order. Each Stage has one Phase while it runs and one when it is done.
const (
	Initializing       Phase = "Initializing"
	Initialized        Phase = "Initialized"
	ISODownloading     Phase = "ISODownloading"
	ISODownloaded      Phase = "ISODownloaded"
	RepoCreating       Phase = "RepoCreating"
	RepoCreated        Phase = "RepoCreated"
	MetadataPopulating Phase = "MetadataPopulating"
	MetadataPopulated  Phase = "MetadataPopulated"
	ImagePreloading    Phase = "ImagePreloading"
	ImagePreloaded     Phase = "ImagePreloaded"
	ClusterUpgrading   Phase = "ClusterUpgrading"
	ClusterUpgraded    Phase = "ClusterUpgraded"
	NodeUpgrading      Phase = "NodeUpgrading"
	NodeUpgraded       Phase = "NodeUpgraded"
	CleaningUp         Phase = "CleaningUp"
	CleanedUp          Phase = "CleanedUp"
	Succeeded          Phase = "Succeeded"
	Failed             Phase = "Failed"
)

// Terminal reports whether the plan has ended.
func (p Phase) Terminal() bool { return p == Succeeded || p == Failed }

// Stage pairs the Phase in which some work runs with the Phase in which it is done. Events,
// metrics and the manual call the pair a phase, and use its Name. It has nothing to do with
// staging images on nodes.
type Stage struct {
	Name          string
	Running, Done Phase
}

// Stages lists the eight stages in order.
func Stages() []Stage {
	return []Stage{
		{"Initialize", Initializing, Initialized},
		{"ISODownload", ISODownloading, ISODownloaded},
		{"RepoCreate", RepoCreating, RepoCreated},
		{"MetadataPopulate", MetadataPopulating, MetadataPopulated},
		{"ImagePreload", ImagePreloading, ImagePreloaded},
		{"ClusterUpgrade", ClusterUpgrading, ClusterUpgraded},
		{"NodeUpgrade", NodeUpgrading, NodeUpgraded},
		{"ImageCleanup", CleaningUp, CleanedUp},
	}
}

// The types of a plan's conditions.
const (
	ConditionAvailable   = "Available"
	ConditionProgressing = "Progressing"
	ConditionDegraded    = "Degraded"
)

// The reasons of the Available and Degraded conditions. The reason of Progressing is a Phase.
const (
	ReasonExecutable               = "Executable"
	ReasonExecuted                 = "Executed"
	ReasonConcurrentUpgradeBlocked = "ConcurrentUpgradeBlocked"
	ReasonReconcileError           = "ReconcileError"
	ReasonReconcileSuccess         = "ReconcileSuccess"
)

// condition returns the condition of the type, or an empty one.
func (s Status) condition(conditionType string) metav1.Condition {
	return ptr.Deref(meta.FindStatusCondition(s.Conditions, conditionType), metav1.Condition{})
}

// Reached reports whether the plan has ever been in the phase.
func (s Status) Reached(phase Phase) bool {
	return slices.ContainsFunc(s.PhaseTransitionTimestamps, func(t PhaseTransition) bool { return t.Phase == phase })
}

// Progressing reports whether the plan is moving forward.
func (s Status) Progressing() bool {
	return meta.IsStatusConditionTrue(s.Conditions, ConditionProgressing)
}

// Detail is what the plan waits for, or why it failed.
func (s Status) Detail() string {
	return s.condition(ConditionProgressing).Message
}

// HasFailed reports whether a failure has been recorded. It is already true during
// teardown, before the phase becomes Failed.
func (s Status) HasFailed() bool {
	progressing := s.condition(ConditionProgressing)
	return progressing.Status == metav1.ConditionFalse && progressing.Reason == string(Failed)
}

// MidRoll reports that Rancher has been told to restart the nodes and has not finished.
// Only the drain hooks then keep it from restarting a node without draining it.
func (s Status) MidRoll() bool { return s.ProvisionGeneration != nil && !s.Reached(CleaningUp) }

// Halted reports a failure in the middle of the node roll. Such a plan is not torn down,
// and can be resumed.
func (s Status) Halted() bool { return s.HasFailed() && s.MidRoll() }

// Upgrading reports that the plan is changing the cluster or its nodes, so that stopping it would
// leave the cluster half upgraded.
func (s Status) Upgrading() bool {
	return s.Progressing() && slices.Contains([]Phase{ClusterUpgrading, ClusterUpgraded, NodeUpgrading, NodeUpgraded}, s.CurrentPhase)
}

// HoldsCluster reports that no other upgrade may start.
func (s Status) HoldsCluster() bool {
	return s.Progressing() || s.Halted() || s.CurrentPhase != "" && !s.CurrentPhase.Terminal()
}
