package manifests

import (
	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/internal/jobspec"
	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/internal/kube"
	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/upgradeplan"
)

// The labels of the objects that a plan creates.
const (
	LabelPlan      = upgradeplan.Prefix + "upgrade-plan"
	LabelComponent = upgradeplan.Prefix + "upgrade-component"
	LabelJobType   = upgradeplan.Prefix + "job-type"
	LabelNode      = upgradeplan.Prefix + "node"
)

// The values of LabelComponent.
const (
	ComponentISO            = "iso"
	ComponentRepo           = "repo"
	ComponentImagePreload   = "image-preload"
	ComponentClusterUpgrade = "cluster-upgrade"
	ComponentNodeUpgrade    = "node-upgrade"
	ComponentImageCleanup   = "image-cleanup"
	ComponentTeardown       = "teardown"
)

// The types of the Jobs that only a plan runs. Package jobspec has the others.
const (
	Checksum       jobspec.Type = "checksum"
	ClusterUpgrade jobspec.Type = "cluster-upgrade"
	PreDrain       jobspec.Type = "pre-drain"
	PostDrain      jobspec.Type = "post-drain"
	SingleNode     jobspec.Type = "single-node-upgrade"
	RestoreVM      jobspec.Type = "restore-vm"
)

// components lists a plan's Jobs in the order in which they run.
var components = map[jobspec.Type]string{
	Checksum:             ComponentISO,
	jobspec.DiskCheck:    ComponentImagePreload,
	jobspec.Preload:      ComponentImagePreload,
	jobspec.Audit:        ComponentImagePreload,
	ClusterUpgrade:       ComponentClusterUpgrade,
	jobspec.SkipMultus:   ComponentNodeUpgrade,
	PreDrain:             ComponentNodeUpgrade,
	PostDrain:            ComponentNodeUpgrade,
	SingleNode:           ComponentNodeUpgrade,
	RestoreVM:            ComponentNodeUpgrade,
	jobspec.UnskipMultus: ComponentImageCleanup,
	jobspec.Cleanup:      ComponentImageCleanup,
	jobspec.Teardown:     ComponentTeardown,
}

// Labels selects the plan's objects of one component.
func (b Builder) Labels(component string) map[string]string {
	return map[string]string{LabelPlan: b.Plan.Name, LabelComponent: component}
}

// JobName names one of the plan's Jobs. The node is empty for a Job that may run anywhere.
func (b Builder) JobName(jobType jobspec.Type, node string) string {
	switch jobType {
	case Checksum, ClusterUpgrade:
		return kube.Name(b.Plan.Name, string(jobType))
	case PreDrain, PostDrain, SingleNode, RestoreVM:
		return kube.Name(b.Plan.Name, ComponentNodeUpgrade, string(jobType), node)
	}
	return kube.Name(b.Plan.Name, string(jobType), node)
}
