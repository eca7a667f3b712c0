// Package health holds the preflight checks that need only the cluster's API. Each subject, such
// as nodes or volumes, has a file.
package health

import (
	"context"
	"net"
	"sync"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/internal/harvester"
	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/preflight/internal/finding"
)

// Entry is a check and its ID.
type Entry struct {
	ID  string
	Run func(*Checker, context.Context) finding.Check
}

// Admission lists the checks that follow Harvester's Upgrade webhook and read only objects.
var Admission = []Entry{
	{"nodes-ready", (*Checker).nodesReady},
	{"nodes-schedulable", (*Checker).nodesSchedulable},
	{"nodes-managed", (*Checker).nodesManaged},
	{"provisioning-cluster", (*Checker).provisioningCluster},
	{"machines-running", (*Checker).machinesRunning},
	{"machines-have-nodes", (*Checker).machinesHaveNodes},
	{"machine-count", (*Checker).machineCount},
	{"nodes-have-machines", (*Checker).nodesHaveMachines},
	{"volumes-degraded", (*Checker).volumesDegraded},
	{"single-replica-attached", (*Checker).singleReplicaAttached},
	{"single-replica-detached", (*Checker).singleReplicaDetached},
	{"backups", (*Checker).backups},
	{"backup-schedules", (*Checker).backupSchedules},
	{"vm-migration", (*Checker).vmMigration},
	{"vm-hotplug", (*Checker).vmHotplug},
	{"managed-charts", (*Checker).managedCharts},
	{"addons", (*Checker).addons},
}

// Prerequisites lists the checks that a plan runs once, when it starts.
var Prerequisites = []Entry{
	{"harvester-cluster", (*Checker).harvesterCluster},
	{"certificates", (*Checker).certificates},
}

// Options holds what the checks need to know of preflight.Options and preflight.Cluster.
type Options struct {
	MinCertDays                int
	RestoreVMs                 bool
	AllowDetachedSingleReplica bool
	Dial                       func(ctx context.Context, network, address string) (net.Conn, error)
}

// Facts is what the checks learn on the way.
type Facts struct {
	// ManagedNodes names the nodes that Harvester manages.
	ManagedNodes []string
}

// Checker runs checks against one reading of a cluster.
type Checker struct {
	Facts Facts

	reader  client.Reader
	options Options

	// These lists are shared by several checks. Each is read once, when it is first needed.
	Nodes    func() (harvester.Nodes, error)
	machines func() ([]harvester.Machine, error)
	volumes  func() ([]harvester.Volume, error)
	vmis     func() ([]harvester.VMI, error)
}

// NewChecker returns a Checker that has read nothing yet.
func NewChecker(ctx context.Context, reader client.Reader, options Options) *Checker {
	if options.Dial == nil {
		options.Dial = new(net.Dialer).DialContext
	}
	return &Checker{
		reader:   reader,
		options:  options,
		Nodes:    readOnce(ctx, reader, harvester.ListNodes),
		machines: readOnce(ctx, reader, harvester.ListMachines),
		volumes:  readOnce(ctx, reader, harvester.Volumes.ListStrict),
		vmis:     readOnce(ctx, reader, harvester.VMIs.ListStrict),
	}
}

func readOnce[T any](ctx context.Context, reader client.Reader, read func(context.Context, client.Reader) (T, error)) func() (T, error) {
	return sync.OnceValues(func() (T, error) { return read(ctx, reader) })
}
