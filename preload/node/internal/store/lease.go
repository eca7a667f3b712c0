//go:build linux

package store

import (
	"context"
	"fmt"
	"time"

	"github.com/containerd/containerd/v2/core/leases"
	"github.com/containerd/errdefs"
)

const (
	leaseLabel = "upgrade-repo.harvesterhci.io/preload"
	// leaseGrace is how long the content of a killed run is kept for the next run.
	leaseGrace = 24 * time.Hour
)

// WithLease returns a context under which new content is safe from containerd's collector.
// A lease cannot be renewed, so it also covers the time that the transfer is expected to take.
func (s *Store) WithLease(ctx context.Context, transfer time.Duration) (context.Context, error) {
	lease, err := s.client.LeasesService().Create(ctx, leases.WithRandomID(),
		leases.WithLabel(leaseLabel, "true"), leases.WithExpiration(leaseGrace+transfer))
	if err != nil {
		return nil, s.wrap("taking a lease", err)
	}
	return leases.WithLease(ctx, lease.ID), nil
}

// DropLeases ends the leases of this run and of earlier ones. A concurrent run loses its
// lease too; if that costs it any content, it notices and plans again.
func (s *Store) DropLeases(ctx context.Context) error {
	ours, err := s.client.LeasesService().List(ctx, fmt.Sprintf("labels.%q", leaseLabel))
	if err != nil {
		return s.wrap("listing leases", err)
	}
	for _, lease := range ours {
		if err := s.client.LeasesService().Delete(ctx, lease); err != nil && !errdefs.IsNotFound(err) {
			return s.wrap("ending a lease", err)
		}
	}
	return nil
}

// CollectGarbage runs containerd's collector and waits for it. containerd has no call for that
// alone, so it deletes a lease synchronously.
func (s *Store) CollectGarbage(ctx context.Context) error {
	lease, err := s.client.LeasesService().Create(ctx, leases.WithRandomID(), leases.WithExpiration(time.Minute))
	if err == nil {
		err = s.client.LeasesService().Delete(ctx, lease, leases.SynchronousDelete)
	}
	return s.wrap("collecting unused content", err)
}
