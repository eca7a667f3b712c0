//go:build linux

package node

import (
	"context"
	"fmt"
	"time"

	"github.com/containerd/containerd/v2/core/leases"
	"github.com/containerd/errdefs"
)

const (
	leaseLabel = "upgrade-repo.harvesterhci.io/preload"
	// leaseGrace is how long the content of a killed run waits for the next one.
	leaseGrace = 24 * time.Hour
)

// withLease returns a context under which new content is safe from containerd's collector.
// A lease cannot be renewed, so it also covers the time that the transfer is expected to take.
func (n *Node) withLease(ctx context.Context, transfer time.Duration) (context.Context, error) {
	lease, err := n.client.LeasesService().Create(ctx, leases.WithRandomID(),
		leases.WithLabel(leaseLabel, "true"), leases.WithExpiration(leaseGrace+transfer))
	if err != nil {
		return nil, n.failed("taking a lease", err)
	}
	return leases.WithLease(ctx, lease.ID), nil
}

// dropLeases ends the leases of this run and of earlier ones. A run that is still at work
// loses its own too, and then plans again.
func (n *Node) dropLeases(ctx context.Context) error {
	ours, err := n.client.LeasesService().List(ctx, fmt.Sprintf("labels.%q", leaseLabel))
	if err != nil {
		return n.failed("listing leases", err)
	}
	for _, lease := range ours {
		if err := n.client.LeasesService().Delete(ctx, lease); err != nil && !errdefs.IsNotFound(err) {
			return n.failed("ending a lease", err)
		}
	}
	return nil
}

// collect runs containerd's collector and waits for it. Ending a lease is the only call that does.
func (n *Node) collect(ctx context.Context) error {
	lease, err := n.client.LeasesService().Create(ctx, leases.WithRandomID(), leases.WithExpiration(time.Minute))
	if err == nil {
		err = n.client.LeasesService().Delete(ctx, lease, leases.SynchronousDelete)
	}
	return n.failed("collecting unused content", err)
}
