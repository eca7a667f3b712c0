//go:build linux

package node

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/containerd/errdefs"
	"golang.org/x/sync/errgroup"

	"github.com/harvester-upgrade-repo/upgrade-repo/preload"
	"github.com/harvester-upgrade-repo/upgrade-repo/repo/api"
)

// pass is one look at the node and the work that follows from it.
type pass struct {
	*run
	held   *survey
	plan   preload.Plan
	staged []*stagedArchive

	mu sync.Mutex
	// corrupt is the first ErrCorrupt. It spoils only the images that need those bytes.
	corrupt error
}

func (r *run) newPass(ctx context.Context) (*pass, error) {
	held, err := r.survey(ctx, r.wanted.Images)
	if err != nil {
		return nil, err
	}
	p := &pass{run: r, held: held, plan: preload.NewPlan(r.wanted, held.Inventory, r.config.HostRoot != "")}
	if p.staged, err = r.planStaging(ctx); err != nil {
		return nil, err
	}
	r.Progress.beats.Add(1)
	r.Progress.total.Store(r.Progress.fetched.Load() + p.bytesToFetch())
	return p, nil
}

func (p *pass) bytesToStage() (size int64) {
	for _, archive := range p.staged {
		size += archive.Size - archive.have
	}
	return size
}

func (p *pass) bytesToFetch() int64 { return p.plan.BytesToFetch + p.bytesToStage() }

// judge describes the work in result, and refuses work that does not fit.
func (p *pass) judge(ctx context.Context, result *api.PreloadResult) (err error) {
	result.Images, result.BytesReused, result.BytesToFetch = p.plan.Images(), p.plan.BytesReused, p.bytesToFetch()
	result.BytesUnpacked = preload.UnpackBytes(p.wanted.Images, p.held.Inventory)
	for _, archive := range p.staged {
		result.Staged = append(result.Staged, archive.toPlace()...)
	}
	needs := api.Disk{
		Content: p.plan.BytesToStore, Staged: p.bytesToStage(), Unpack: result.BytesUnpacked,
		Extra: p.Reserve, ThresholdPercent: p.Threshold,
	}
	writes := needs.Content + needs.Staged
	if p.Unpack {
		writes += needs.Unpack
	} else {
		needs.Unpack = preload.UnpackBytes(preload.LikelyToRun(p.wanted.Images, p.held.Inventory), p.held.Inventory)
	}
	if result.Disk, err = p.judgeDisk(ctx, needs); err != nil {
		return err
	}
	// On a full disk, a run that only has to pin is the one that is needed most.
	if result.Disk.Measured && !result.Disk.Fits && (p.DryRun || writes > 0) {
		return &preload.NoRoomError{Disk: result.Disk}
	}
	return nil
}

// markLoaded records the images that have become present since the first pass.
func (p *pass) markLoaded(result *api.PreloadResult) {
	for i, step := range p.plan.Steps {
		if step.State == api.ImagePresent && result.Images[i].State != api.ImagePresent {
			result.Images[i].State = api.ImageLoaded
		}
	}
}

func (p *pass) idle() bool {
	return !slices.ContainsFunc(p.plan.Steps, p.hasWork) &&
		!slices.ContainsFunc(p.staged, func(a *stagedArchive) bool { return !a.checked || !a.listPlaced })
}

func (p *pass) hasWork(step preload.Step) bool {
	return step.Existing == nil || len(p.nameChanges(step, *step.Existing)) > 0
}

func (p *pass) apply(ctx context.Context) error {
	if err := p.discardDamaged(ctx); err != nil {
		return err
	}
	var transfer time.Duration
	if p.BytesPerSecond > 0 {
		transfer = time.Duration(min(2*p.bytesToFetch()/p.BytesPerSecond, 1<<31)) * time.Second
	}
	ctx, err := p.withLease(ctx, transfer)
	if err != nil {
		return err
	}
	unlock, err := p.lockStaging(ctx)
	if err != nil {
		return err
	}
	defer unlock()

	group, groupCtx := errgroup.WithContext(ctx)
	archivesRead := make(chan struct{})
	group.Go(func() error {
		defer close(archivesRead)
		return p.fetchArchives(groupCtx)
	})
	p.loadImages(groupCtx, group, archivesRead)
	if err := group.Wait(); err != nil {
		return err
	}
	if p.corrupt != nil {
		return p.corrupt
	}
	return p.placeArchives()
}

// tolerate notes an ErrCorrupt for the end of the pass, and returns any other error.
func (p *pass) tolerate(err error) error {
	if !errors.Is(err, ErrCorrupt) {
		return err
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.corrupt == nil {
		p.corrupt = err
	}
	return nil
}

// discardDamaged makes containerd forget unreadable blobs, or it would refuse them as duplicates.
func (p *pass) discardDamaged(ctx context.Context) error {
	if len(p.held.damaged) == 0 {
		return nil
	}
	for blob := range p.held.damaged {
		if err := p.content.Delete(ctx, blob); err != nil && !errdefs.IsNotFound(err) {
			return p.failed("discarding "+blob.String(), err)
		}
	}
	return p.collect(ctx)
}
