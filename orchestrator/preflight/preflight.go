// Package preflight checks whether a Harvester cluster is fit to upgrade. It only reads, and
// it does not know how the upgrade will be started.
//
// docs/checks.md lists the checks by ID.
package preflight

import (
	"context"
	"net"
	"slices"

	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/preflight/internal/health"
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
)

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
	[]entry{{"version", Prerequisites, (*checker).version}},
	healthEntries(Prerequisites, health.Prerequisites),
	[]entry{{"disk", Prerequisites, (*checker).disk}},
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
}

// Options describes the upgrade, and the risks that the operator accepts.
type Options struct {
	// MinVersion is the oldest release from which the upgrade can start. Empty means any.
	MinVersion string
	// MinCertDays is how many days the API servers' certificates must have left.
	MinCertDays int
	// RestoreVMs says that VMs which cannot migrate will be stopped and started again.
	RestoreVMs bool
	// AllowDetachedSingleReplica accepts detached volumes that have only one replica.
	AllowDetachedSingleReplica bool
	// SkipDisk turns the disk check off.
	SkipDisk bool
}

// Report holds the checks, and the facts that the Prerequisites checks read on the way.
type Report struct {
	Checks []Check `json:"checks"`
	// Version is the Harvester release that the cluster runs.
	Version string `json:"version,omitempty"`
	// ManagedNodes names the nodes that Harvester manages.
	ManagedNodes []string `json:"managedNodes,omitempty"`
	// ImageGCThresholds holds, by node, the disk use in percent above which the kubelet removes
	// unused images. It is empty when the disk check was skipped.
	ImageGCThresholds map[string]int `json:"imageGCThresholds,omitempty"`
}

// Run runs the checks of the given groups, or all checks if no group is given. Every check
// runs whatever the others find. One that cannot read what it needs is Skipped, with Err set.
func Run(ctx context.Context, cluster Cluster, options Options, groups ...Group) Report {
	c := newChecker(ctx, cluster, options)
	for _, entry := range checks {
		if len(groups) == 0 || slices.Contains(groups, entry.group) {
			check := entry.run(c, ctx)
			check.ID = entry.id
			c.report.Checks = append(c.report.Checks, check)
		}
	}
	c.report.ManagedNodes = c.health.Facts.ManagedNodes
	return c.report
}

// checker is the state of one Run.
type checker struct {
	cluster Cluster
	options Options
	report  Report
	// health runs the checks that need only the cluster's API, and holds the lists that they share.
	health *health.Checker
}

func newChecker(ctx context.Context, cluster Cluster, options Options) *checker {
	return &checker{cluster: cluster, options: options, health: health.NewChecker(ctx, cluster.Reader, health.Options{
		MinCertDays:                options.MinCertDays,
		RestoreVMs:                 options.RestoreVMs,
		AllowDetachedSingleReplica: options.AllowDetachedSingleReplica,
		Dial:                       cluster.Dial,
	})}
}
