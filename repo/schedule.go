package repo

import (
	"context"
	"runtime"
	"slices"

	"github.com/harvester-upgrade-repo/upgrade-repo/metadata"
	"github.com/harvester-upgrade-repo/upgrade-repo/repo/api"
)

// indexingMemory is shared by the archives that are being indexed. One alone may exceed it.
const indexingMemory = 256 << 20

// start begins indexing the archives that have not begun. The caller holds the lock.
func (x *Indexer) start(archives []*archive) {
	for _, a := range archives {
		if !a.started && a.ctx.Err() == nil {
			a.started = true
			a.workers.Go(func() { a.keepIndexed(a.ctx) })
		}
	}
}

// prioritize moves an archive to the front of the queue. The caller holds the lock.
func (x *Indexer) prioritize(a *archive) {
	if !a.awaited && !a.settled() {
		a.awaited = true
		x.broadcast()
	}
}

// takeTurn waits until no more pressing archive is pending and there is a core and memory
// to spare, then marks the archive as being indexed.
func (x *Indexer) takeTurn(ctx context.Context, a *archive, memory int64) error {
	return x.await(ctx, func() bool {
		running, memoryInUse := 0, int64(0)
		for _, other := range x.archives {
			switch {
			case other.state == api.IndexBuilding:
				running++
				memoryInUse += other.memory
			case other.state == api.IndexPending && other.started && other.goesBefore(a):
				return false
			}
		}
		// An awaited archive needs no free core, since the others give way to it.
		if running > 0 && (memoryInUse+memory > indexingMemory || running >= runtime.GOMAXPROCS(0) && !a.awaited) {
			return false
		}
		a.state, a.memory = api.IndexBuilding, memory
		x.broadcast()
		return true
	})
}

// goesBefore puts awaited archives first, and then extras, whose names only indexing reveals.
// The rest go so that the cores finish together: RKE2's, and then the largest. RKE2's wide window
// makes most of it heads, which one core encodes, so it must not be left to run alone.
func (a *archive) goesBefore(other *archive) bool {
	switch {
	case a.awaited != other.awaited:
		return a.awaited
	case (a.Group == GroupExtra) != (other.Group == GroupExtra):
		return a.Group == GroupExtra
	case (a.Group == metadata.GroupRKE2) != (other.Group == metadata.GroupRKE2):
		return a.Group == metadata.GroupRKE2
	default:
		return a.Size > other.Size
	}
}

// giveWay pauses an archive that no request waits for while an awaited one is being decoded.
func (x *Indexer) giveWay(ctx context.Context, a *archive) error {
	return x.await(ctx, func() bool {
		return a.awaited || !slices.ContainsFunc(x.archives, func(other *archive) bool { return other.awaited && other.decoding })
	})
}
