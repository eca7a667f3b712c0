// Package preflight checks whether a Harvester cluster is fit to upgrade. It does not know how
// the upgrade will be started. It only reads, except that Options.OnNodes runs short-lived Jobs.
//
// docs/checks.md lists the checks by ID.
package preflight

import (
	"context"
	"net"
	"slices"
	"sync"

	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/preflight/internal/health"
	"github.com/harvester-upgrade-repo/upgrade-repo/repo/api"
)

// Group selects some of the checks.
type Group int

const (
	// Health checks the state of nodes, Machines, volumes, backups, VMs, charts and Addons.
	// It needs only Cluster.Reader, and is quick enough for an admission webhook.
	Health Group = iota + 1
	// Prerequisites checks the cluster's version, certificates and disks. It connects to every
	// API server and kubelet, so it is slow when one of them does not answer.
	Prerequisites
	// Precheck holds what Harvester's pre-check script adds to Health, and what only Harvester's own
	// Upgrade is refused for. It needs only Cluster.Reader, reads every pod, and refuses no plan.
	Precheck
)

// The checks of these groups run whenever the options give what they need, and never without it.
const (
	// ofRelease needs Options.Mirror or Options.Release.
	ofRelease Group = -iota - 1
	ofMirror
)

// DefaultMinCertDays is how many days Harvester wants the API servers' certificates to have left.
const DefaultMinCertDays = 7

func (g Group) runs(options Options, chosen []Group) bool {
	if g == ofRelease || g == ofMirror {
		return options.Mirror != nil || g == ofRelease && options.Release != nil
	}
	return len(chosen) == 0 || slices.Contains(chosen, g)
}

// entry is a row of the table of checks.
type entry struct {
	id    string
	group Group
	run   func(*checker, context.Context) Check
}

// checks lists every check in the order of the report. Scripts rely on the IDs, so an ID is
// never changed or reused.
var checks = slices.Concat(
	healthEntries(Health, health.Admission),
	healthEntries(Precheck, health.Precheck),
	[]entry{{"version", Prerequisites, (*checker).version}, {"architecture", ofRelease, (*checker).architecture}},
	healthEntries(Prerequisites, health.Prerequisites),
	[]entry{{"disk", Prerequisites, (*checker).disk}},
	[]entry{
		{"harvester-disk-check", ofMirror, (*checker).harvesterDiskCheck},
		{"mirror", ofMirror, (*checker).mirror},
		{"iso-checksum", ofMirror, (*checker).isoChecksum},
		{"workload-images", ofMirror, (*checker).workloadImages},
		{"nodes-reach-mirror", ofMirror, (*checker).nodesReachMirror},
		{"host-network", ofMirror, (*checker).hostNetwork},
		{"host-state-partition", ofMirror, (*checker).hostStatePartition},
		{"host-certificates", ofMirror, (*checker).hostCertificates},
	},
)

func healthEntries(group Group, list []health.Entry) []entry {
	entries := make([]entry, len(list))
	for i, check := range list {
		entries[i] = entry{check.ID, group, func(c *checker, ctx context.Context) Check { return check.Run(c.health, ctx) }}
	}
	return entries
}

// Cluster says how to reach the cluster.
type Cluster struct {
	// Reader must know the kinds of client-go's scheme. It should not be a cache.
	Reader client.Reader
	// Core is a client of the core API group. Kubelets are reached through its node proxy.
	Core rest.Interface
	// Dial connects to the API servers to read their certificates. Nil means a plain dialer.
	Dial func(ctx context.Context, network, address string) (net.Conn, error)
	// Jobs creates and removes the Jobs of Options.OnNodes. Nothing else uses it.
	Jobs client.Client
}

// Options describes the upgrade, and the risks that the operator accepts.
type Options struct {
	// Mirror serves the release to upgrade to. With it, the disk check counts the release's real
	// bytes, and the checks of the mirror, the workloads' images and the hosts are added to any group.
	Mirror *Mirror
	// Release describes the release if there is no Mirror. It may be nil.
	Release *api.Release
	// OnNodes looks at each host through Jobs. It needs Mirror and Cluster.Jobs.
	OnNodes bool
	// Force makes a refusal by the release's version rule a warning.
	Force bool
	// Advise, if set, gives the next step for ErrNotOnNodes or an error of the mirror, in the terms of
	// the caller's own interface. It may return "".
	Advise func(cause error) string
	// OnProgress, if set, is told what a run is waiting for.
	OnProgress func(activity string)

	// MinVersion is the oldest release from which the upgrade can start. Empty means any.
	MinVersion string
	// MinCertDays is how many days the API servers' certificates must have left.
	MinCertDays int
	// RestoreVMs says that VMs which cannot migrate will be stopped and started again. Nil leaves
	// that to the Setting upgrade-config, as Harvester's own upgrade does.
	RestoreVMs *bool
	// AllowDetachedSingleReplica accepts detached volumes that have only one replica.
	AllowDetachedSingleReplica bool
	// SkipDisk turns the disk check off.
	SkipDisk bool
}

// Report holds the checks, and the facts that the Prerequisites checks read on the way.
type Report struct {
	Verdict Verdict `json:"verdict"`
	Checks  []Check `json:"checks"`
	// Target and Nodes are set only with Options.Mirror.
	Target *Target `json:"target,omitempty"`
	Nodes  []Node  `json:"nodes,omitempty"`
	// Version is the Harvester release that the cluster runs.
	Version string `json:"version,omitempty"`
	// ManagedNodes names the nodes that Harvester manages.
	ManagedNodes []string `json:"managedNodes,omitempty"`
	// VMs lists the running VMs, and says which will stop and which will move. It is empty, and
	// says nothing, unless the check vm-stops ran and was not skipped.
	VMs []VM `json:"vms,omitempty"`
	// ImageGCThresholds holds, by node, the disk use in percent above which the kubelet removes
	// unused images. It is empty when the disk check was skipped, and with Options.Mirror.
	ImageGCThresholds map[string]int `json:"imageGCThresholds,omitempty"`
}

// Run runs the checks of the given groups, or all checks if no group is given. Every check
// runs whatever the others find. One that cannot read what it needs is Skipped, with Err set.
func Run(ctx context.Context, cluster Cluster, options Options, groups ...Group) Report {
	c := newChecker(ctx, cluster, options)
	// The checks of the release report a mirror that gives none.
	if release, _ := c.release(); release != nil {
		c.health.Target = release.Version()
	}
	for _, entry := range checks {
		if entry.group.runs(options, groups) {
			check := entry.run(c, ctx)
			check.ID = entry.id
			c.report.Checks = append(c.report.Checks, check)
		}
	}
	c.report.ManagedNodes, c.report.VMs = c.health.Facts.ManagedNodes, c.health.Facts.VMs
	if options.Mirror != nil {
		c.report.Target = c.describeTarget()
	}
	c.report.Verdict = c.report.verdict()
	return c.report
}

// checker is the state of one Run.
type checker struct {
	cluster Cluster
	options Options
	report  Report
	// health runs the checks that need only the cluster's API, and holds the lists that they share.
	health *health.Checker

	// Each of these is read once, when it is first needed. All but running need Options.Mirror.
	running  func() (string, error)
	served   func() served
	changes  func() Changes
	measured func() ([]measuredNode, error)
	hosts    func() ([]host, error)
}

func newChecker(ctx context.Context, cluster Cluster, options Options) *checker {
	c := &checker{cluster: cluster, options: options, health: health.NewChecker(ctx, cluster.Reader, health.Options{
		MinCertDays:                options.MinCertDays,
		RestoreVMs:                 options.RestoreVMs,
		AllowDetachedSingleReplica: options.AllowDetachedSingleReplica,
		Dial:                       cluster.Dial,
	})}
	c.running = sync.OnceValues(func() (string, error) { return c.health.Setting(ctx, "server-version") })
	c.served = sync.OnceValue(func() served { return c.readMirror(ctx) })
	c.changes = sync.OnceValue(func() Changes { return c.readChanges(ctx) })
	c.measured = sync.OnceValues(func() ([]measuredNode, error) { return c.measure(ctx) })
	c.hosts = sync.OnceValues(func() ([]host, error) { return c.readHosts(ctx) })
	return c
}

func (c *checker) progress(activity string) {
	if c.options.OnProgress != nil {
		c.options.OnProgress(activity)
	}
}

func (c *checker) advise(cause error) string {
	if c.options.Advise == nil {
		return ""
	}
	return c.options.Advise(cause)
}
