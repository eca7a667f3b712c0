package workload

import (
	"crypto/sha256"
	"encoding/hex"
	"strings"

	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/upgradeplan"
)

// The labels of every object that a plan creates.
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

// JobType is a value of LabelJobType.
type JobType string

// The Jobs of a plan, in the order in which they run.
const (
	Checksum       JobType = "checksum"
	DiskCheck      JobType = "disk-check"
	Preload        JobType = "image-preload"
	Audit          JobType = "image-audit"
	ClusterUpgrade JobType = "cluster-upgrade"
	SkipMultus     JobType = "skip-multus"
	PreDrain       JobType = "pre-drain"
	PostDrain      JobType = "post-drain"
	SingleNode     JobType = "single-node-upgrade"
	RestoreVM      JobType = "restore-vm"
	Cleanup        JobType = "image-cleanup"
	Teardown       JobType = "teardown"
)

const maxNameLength = 63

// Name joins parts into a name of at most 63 characters, by the rule that Rancher's and
// Harvester's controllers use.
func Name(parts ...string) string {
	name := strings.Join(parts, "-")
	if len(name) <= maxNameLength {
		return name
	}
	sum := sha256.Sum256([]byte(name))
	kept := 56
	if c := name[kept]; 'a' <= c && c <= 'z' || '0' <= c && c <= '9' {
		kept++
	}
	return name[:kept] + "-" + hex.EncodeToString(sum[:])[:maxNameLength-kept-1]
}
