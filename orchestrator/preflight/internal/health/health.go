// Package health holds the preflight checks that need only the cluster's API. Each subject, such
// as nodes or volumes, has a file.
//
// Each check names the upstream lines that it follows. validator.go is
// pkg/webhook/resources/upgrade/validator.go of harvester/harvester v1.8.2, virtualmachineinstance.go
// is in its pkg/util/virtualmachineinstance, and check.sh is pre-check/v1.x/check.sh of
// harvester/upgrade-helpers at commit 8e30bdf.
package health

import (
	"context"
	"net"
	"sync"

	corev1 "k8s.io/api/core/v1"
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
	{"capi-cluster", (*Checker).capiCluster},
	{"machines-running", (*Checker).machinesRunning},
	{"machines-have-nodes", (*Checker).machinesHaveNodes},
	{"machine-count", (*Checker).machineCount},
	{"nodes-have-machines", (*Checker).nodesHaveMachines},
	{"drain-requests", (*Checker).drainRequests},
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

// Precheck lists the checks that refuse no plan: those of Harvester's pre-check script, and those
// of its webhook that concern only its own button.
var Precheck = []Entry{
	{"upgrade-running", (*Checker).upgradeRunning},
	{"upgrade-cleanup", (*Checker).upgradeCleanup},
	{"witness-nodes", (*Checker).witnessNodes},
	{"nodes-internal-ip", (*Checker).nodesInternalIP},
	{"capi-cluster-paused", (*Checker).capiClusterPaused},
	{"kubeconfig-secret", (*Checker).kubeconfigSecret},
	{"bundles", (*Checker).bundles},
	{"harvester-bundle", (*Checker).harvesterBundle},
	{"pods-ready", (*Checker).podsReady},
	{"volumes-healthy", (*Checker).volumesHealthy},
	{"volume-replicas", (*Checker).volumeReplicas},
	{"volumes-stale", (*Checker).volumesStale},
	{"longhorn-eviction", (*Checker).longhornEviction},
	{"backing-images", (*Checker).backingImages},
	{"backup-target", (*Checker).backupTarget},
	{"storage-network", (*Checker).storageNetwork},
	{"rwx-network", (*Checker).rwxNetwork},
	{"vm-media", (*Checker).vmMedia},
	{"vm-live-migratable", (*Checker).vmLiveMigratable},
	{"vm-stops", (*Checker).vmStops},
}

// Options holds what the checks need to know of preflight.Options and preflight.Cluster.
type Options struct {
	MinCertDays                int
	RestoreVMs                 *bool
	AllowDetachedSingleReplica bool
	Dial                       func(ctx context.Context, network, address string) (net.Conn, error)
}

// Facts is what the checks learn on the way.
type Facts struct {
	// ManagedNodes names the nodes that Harvester manages.
	ManagedNodes []string
	// VMs says what the upgrade will do to each running VM.
	VMs []VM
}

// Checker runs checks against one reading of a cluster, one check at a time.
type Checker struct {
	Facts Facts
	// Target is the release to upgrade to. Empty means the minor release after the cluster's.
	Target string

	reader  client.Reader
	options Options

	// Several checks share these. Each is read once, when it is first needed.
	Nodes        func() (harvester.Nodes, error)
	pods         func() ([]corev1.Pod, error)
	machines     func() ([]harvester.Machine, error)
	localCluster func() (*harvester.CAPICluster, error)
	upgrades     func() ([]harvester.Upgrade, error)
	allBundles   func() ([]harvester.Bundle, error)
	volumes      func() ([]harvester.Volume, error)
	vmis         func() ([]harvester.VMI, error)
	settings     map[string]string
}

// NewChecker returns a Checker that has read nothing yet.
func NewChecker(ctx context.Context, reader client.Reader, options Options) *Checker {
	if options.Dial == nil {
		options.Dial = new(net.Dialer).DialContext
	}
	return &Checker{
		reader:       reader,
		options:      options,
		Nodes:        readOnce(ctx, reader, harvester.ReadNodes),
		pods:         readOnce(ctx, reader, harvester.ReadPods),
		machines:     readOnce(ctx, reader, harvester.ListMachines),
		localCluster: readOnce(ctx, reader, harvester.FindCAPICluster),
		upgrades:     readOnce(ctx, reader, harvester.Upgrades.ListStrict),
		allBundles:   readOnce(ctx, reader, harvester.Bundles.ListStrict),
		volumes:      readOnce(ctx, reader, harvester.Volumes.ListStrict),
		vmis:         readOnce(ctx, reader, harvester.VMIs.ListStrict),
		settings:     map[string]string{},
	}
}

func readOnce[T any](ctx context.Context, reader client.Reader, read func(context.Context, client.Reader) (T, error)) func() (T, error) {
	return sync.OnceValues(func() (T, error) { return read(ctx, reader) })
}
