package upgradeplan

import (
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/runtime"
)

// These methods are written by hand. A generator would add DeepCopyInto(*UpgradePlan), which
// would hide the DeepCopyInto(*ObjectMeta) that callers can already use, and break them.

// DeepCopy returns a copy that shares nothing with the plan.
func (p *UpgradePlan) DeepCopy() *UpgradePlan {
	out := *p
	out.ObjectMeta = *p.ObjectMeta.DeepCopy()
	out.Spec, out.Status = p.Spec.clone(), p.Status.clone()
	return &out
}

// DeepCopyObject implements runtime.Object.
func (p *UpgradePlan) DeepCopyObject() runtime.Object { return p.DeepCopy() }

// DeepCopyObject implements runtime.Object.
func (l *List) DeepCopyObject() runtime.Object {
	out := *l
	l.DeepCopyInto(&out.ListMeta)
	out.Items = slices.Clone(l.Items)
	for i := range out.Items {
		out.Items[i] = *l.Items[i].DeepCopy()
	}
	return &out
}

func (s Spec) clone() Spec {
	s.Image, s.Upgrade = clonePointer(s.Image), clonePointer(s.Upgrade)
	s.Force, s.RestoreVM = clonePointer(s.Force), clonePointer(s.RestoreVM)
	if option := s.ImagePreloadOption; option != nil {
		s.ImagePreloadOption = &ImagePreloadOption{Concurrency: clonePointer(option.Concurrency)}
	}
	if option := s.NodeUpgradeOption; option != nil {
		s.NodeUpgradeOption = &NodeUpgradeOption{PauseNodes: slices.Clone(option.PauseNodes)}
	}
	return s
}

func (s Status) clone() Status {
	s.Conditions = slices.Clone(s.Conditions)
	s.PhaseTransitionTimestamps = slices.Clone(s.PhaseTransitionTimestamps)
	s.NodeUpgradeStatuses = maps.Clone(s.NodeUpgradeStatuses)
	s.ProvisionGeneration = clonePointer(s.ProvisionGeneration)
	s.ReleaseMetadata = clonePointer(s.ReleaseMetadata)
	s.Version = clonePointer(s.Version)
	return s
}

func clonePointer[T any](pointer *T) *T {
	if pointer == nil {
		return nil
	}
	return new(*pointer)
}
