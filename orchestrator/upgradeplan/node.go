package upgradeplan

import "strings"

// NodeState is a node's place in the upgrade.
type NodeState string

// The node states, in order.
const (
	NodeImagePreloading    NodeState = "ImagePreloading"
	NodeImagePreloaded     NodeState = "ImagePreloaded"
	NodeImagePreloadFailed NodeState = "ImagePreloadFailed"
	NodeUpgradePaused      NodeState = "UpgradePaused"
	NodePreDraining        NodeState = "PreDraining"
	NodeSingleUpgrading    NodeState = "SingleNodeUpgrading"
	NodePreDrained         NodeState = "PreDrained"
	NodePreDrainFailed     NodeState = "PreDrainFailed"
	NodePostDraining       NodeState = "PostDraining"
	NodeWaitingReboot      NodeState = "WaitingReboot"
	NodePostDrained        NodeState = "PostDrained"
	NodePostDrainFailed    NodeState = "PostDrainFailed"
	NodeSingleUpgraded     NodeState = "SingleNodeUpgraded"
	NodeSingleFailed       NodeState = "SingleNodeUpgradeFailed"
	NodeImageCleaning      NodeState = "ImageCleaning"
	NodeImageCleaned       NodeState = "ImageCleaned"
	NodeImageCleanFailed   NodeState = "ImageCleanFailed"
)

// ReasonAdministrativelyPaused is the reason of NodeUpgradePaused.
const ReasonAdministrativelyPaused = "AdministrativelyPaused"

var ordinals = map[NodeState]int{
	NodeImagePreloading: 0,
	NodeImagePreloaded:  1, NodeImagePreloadFailed: 1,
	NodeUpgradePaused: 2,
	NodePreDraining:   3, NodeSingleUpgrading: 3,
	NodePreDrained: 4, NodePreDrainFailed: 4,
	NodePostDraining:  5,
	NodeWaitingReboot: 6,
	NodePostDrained:   7, NodePostDrainFailed: 7, NodeSingleUpgraded: 7, NodeSingleFailed: 7,
	NodeImageCleaning: 8,
	NodeImageCleaned:  9, NodeImageCleanFailed: 9,
}

// Before reports whether s comes earlier in an upgrade than other.
func (s NodeState) Before(other NodeState) bool { return ordinals[s] < ordinals[other] }

// Failed reports whether the state is one of failure.
func (s NodeState) Failed() bool { return strings.HasSuffix(string(s), "Failed") }

// NodeStatus is one node's entry in the status.
type NodeStatus struct {
	State   NodeState `json:"state,omitempty"`
	Reason  string    `json:"reason,omitempty"`
	Message string    `json:"message,omitempty"`
}

// NodeState is the state of the node, or empty if it has none yet.
func (s Status) NodeState(node string) NodeState { return s.NodeUpgradeStatuses[node].State }

// SetNode records a node's status. States only move forward: an earlier one is dropped.
func (s *Status) SetNode(node string, status NodeStatus) {
	if status.State.Before(s.NodeState(node)) {
		return
	}
	if s.NodeUpgradeStatuses == nil {
		s.NodeUpgradeStatuses = map[string]NodeStatus{}
	}
	s.NodeUpgradeStatuses[node] = status
}
