package preflight

import "github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/preflight/internal/health"

// VM is a running VM: its Name and Node, its Fate, and the Reason if it stops.
type VM = health.VM

// Fate is what happens to a running VM when its node is upgraded.
type Fate = health.Fate

const (
	// Migrate means that the VM moves to another node and keeps running.
	Migrate = health.Migrate
	// Stop means that the VM is stopped, by the upgrade or by the operator.
	Stop = health.Stop
)
