//go:build linux

package node

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/containerd/errdefs"
	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
	"golang.org/x/sync/errgroup"

	"github.com/harvester-upgrade-repo/upgrade-repo/preload"
	"github.com/harvester-upgrade-repo/upgrade-repo/preload/internal/imageplan"
	"github.com/harvester-upgrade-repo/upgrade-repo/preload/internal/set"
	"github.com/harvester-upgrade-repo/upgrade-repo/preload/node/internal/ledger"
	"github.com/harvester-upgrade-repo/upgrade-repo/preload/node/internal/load"
	"github.com/harvester-upgrade-repo/upgrade-repo/preload/node/internal/stage"
	"github.com/harvester-upgrade-repo/upgrade-repo/preload/node/internal/store"
	"github.com/harvester-upgrade-repo/upgrade-repo/preload/node/internal/transfer"
	"github.com/harvester-upgrade-repo/upgrade-repo/repo/api"
)

// maxRounds bounds how often a preload starts over because the node changed in the meantime.
const maxRounds = 4

// preloader holds what stays the same during one call of Preload.
type preloader struct {
	*survey
	options Options
	// replaced holds the damaged blobs that the last round that went through discarded.
	replaced map[digest.Digest]bool
}

// round is one scan of the node and the work that was planned from it.
type round struct {
	state   *store.State
	plan    preload.Plan
	steps   []imageplan.Step
	loader  *load.Loader
	staging *stage.Staging
}

// run plans and applies rounds until a scan finds nothing left to do. Success therefore means
// that the images were seen on the node, and not only that the writes returned.
func (p *preloader) run(ctx context.Context, result *api.PreloadResult) error {
	for applied := 0; ; applied++ {
		r, err := p.planRound(ctx)
		if err != nil {
			return err
		}
		lostPins, _ := ledger.Pins(r.state, p.target)
		result.LostPins = set.SortedUnique(append(result.LostPins, lostPins...))
		if applied == 0 {
			result.LayersHashed = p.options.Deep
			if err := p.estimate(ctx, r, result); err != nil || p.options.DryRun {
				return err
			}
		}
		if err := p.node.pinAgain(ctx, r.state, lostPins); err != nil {
			return err
		}
		r.markLoaded(result)
		if err := p.checkReplaced(r); err != nil {
			return err
		}
		if !r.hasWork() {
			return p.node.store.DropLeases(ctx)
		}
		if applied == maxRounds {
			return ErrImagesVanish
		}
		// "Not found" means that the kubelet or another run removed something, so another round can help.
		if err := p.apply(ctx, r); err != nil && (!errdefs.IsNotFound(err) || applied == maxRounds-1) {
			return err
		}
	}
}

func (p *preloader) planRound(ctx context.Context) (*round, error) {
	state, staging, err := p.look(ctx)
	if err != nil {
		return nil, err
	}
	r := &round{
		state: state, plan: preload.NewPlan(p.wanted, state.Inventory, p.node.hostRoot != ""), staging: staging,
		loader: &load.Loader{
			Store: p.node.store, State: state, Downloader: p.downloader, Concurrency: p.options.Concurrency, Pin: p.options.Pin,
			Names: &ledger.Writer{Store: p.node.store, State: state, Release: p.target.Release, NodeRelease: p.target.NodeRelease},
		},
	}
	for _, step := range r.plan.Steps {
		r.steps = append(r.steps, imageplan.Step(step))
	}
	p.downloader.Meter.NoteActivity()
	p.downloader.Meter.SetRemaining(r.bytesToFetch())
	return r, nil
}

func (p *preloader) apply(ctx context.Context, r *round) error {
	discarded, err := p.node.store.DiscardDamaged(ctx, r.state, p.wanted.Images)
	if err != nil {
		return err
	}
	var transferTime time.Duration
	if rate := p.options.BytesPerSecond; rate > 0 {
		transferTime = time.Duration(min(2*r.bytesToFetch()/rate, 1<<31)) * time.Second
	}
	ctx, err = p.node.store.WithLease(ctx, transferTime)
	if err != nil {
		return err
	}
	unlock, err := r.staging.Lock(ctx)
	if err != nil {
		return err
	}
	defer unlock()
	if err := p.fetch(ctx, r); err != nil {
		return err
	}
	if err := r.loader.ReplaceDamaged(ctx, r.steps); err != nil {
		return err
	}
	p.replaced = discarded
	return r.staging.Place()
}

// checkReplaced fails if a replaced blob is damaged again, since another round would not help.
func (p *preloader) checkReplaced(r *round) error {
	for blob := range r.state.Damaged {
		if p.replaced[blob] {
			return fmt.Errorf("%s %w; containerd keeps the old file while another of its namespaces holds that blob, "+
				"so remove it there, or else check the node's disk", blob, ErrNotRepaired)
		}
	}
	return nil
}

// fetch downloads the archives first, and decodes them while it loads the images. If they shared
// the link with the layers, they would arrive last, and the link would be idle while they decode.
func (p *preloader) fetch(ctx context.Context, r *round) error {
	if err := r.staging.Download(ctx); err != nil {
		return err
	}
	group, ctx := errgroup.WithContext(ctx)
	archivesRead := make(chan struct{})
	var stageErr, loadErr error
	group.Go(func() error {
		defer close(archivesRead)
		stageErr = r.staging.Decode(ctx, p.node.store, r.layersFrom)
		return transfer.IgnoreCorrupt(stageErr)
	})
	group.Go(func() error {
		loadErr = r.loader.Load(ctx, r.steps, archivesRead)
		return transfer.IgnoreCorrupt(loadErr)
	})
	if err := group.Wait(); err != nil {
		return err
	}
	if stageErr != nil {
		return stageErr
	}
	return loadErr
}

func (r *round) bytesToFetch() int64 { return r.plan.BytesToFetch + r.staging.BytesToFetch() }

func (r *round) hasWork() bool {
	return slices.ContainsFunc(r.steps, r.loader.HasWork) || r.staging.HasWork() || r.hasDamagedLayer()
}

// hasDamagedLayer also finds a damaged copy of a layer that the release's images do not use now.
func (r *round) hasDamagedLayer() bool {
	return slices.ContainsFunc(r.steps, func(step imageplan.Step) bool {
		return slices.ContainsFunc(step.Image.Layers, func(l api.Layer) bool {
			return r.state.Damaged[l.Blob.Digest] || r.state.Damaged[l.Original.Digest]
		})
	})
}

// layersFrom returns the layers that the node lacks and that a staged archive should deliver.
func (r *round) layersFrom(archive api.Archive) []ocispec.Descriptor {
	var layers []ocispec.Descriptor
	listed := set.Of(archive.Images)
	for _, step := range r.steps {
		inArchive := step.Image.Archive == archive.Path || listed[step.Image.Name]
		if !step.Original || !inArchive {
			continue
		}
		for _, layer := range step.Layers {
			if _, present := r.state.Blobs[layer.Digest]; !present {
				layers = append(layers, layer)
			}
		}
	}
	return layers
}

// markLoaded records the images that have become present since the first round.
func (r *round) markLoaded(result *api.PreloadResult) {
	for i, step := range r.steps {
		if step.State == api.ImagePresent && result.Images[i].State != api.ImagePresent {
			result.Images[i].State = api.ImageLoaded
		}
	}
}
