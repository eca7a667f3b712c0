//go:build linux

package node

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"runtime"
	"time"

	"github.com/containerd/errdefs"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
	"golang.org/x/time/rate"

	"github.com/harvester-upgrade-repo/upgrade-repo/preload"
	"github.com/harvester-upgrade-repo/upgrade-repo/repo/api"
)

// Defaults of Options.
const (
	DefaultConcurrency  = 6
	DefaultStallTimeout = 5 * time.Minute
)

// maxPasses bounds how often a run starts over because the node changed under it.
const maxPasses = 4

// Repo is what a node needs of an upgrade repo; *repo.Client is one. Its streams are
// expected to resume by themselves.
type Repo interface {
	Release(ctx context.Context) (api.Release, error)
	Images(ctx context.Context) (api.Images, error)
	OpenBlob(ctx context.Context, image string, blob ocispec.Descriptor, offset int64) (io.ReadCloser, error)
	OpenFile(ctx context.Context, path string, offset int64) (io.ReadCloser, error)
}

// Options shape a preload. The zero value works.
type Options struct {
	// DryRun plans, judges the disk and writes nothing.
	DryRun bool
	// Pin protects the images from the kubelet's collection until Unpin.
	Pin bool
	// Unpack also makes the images' snapshots.
	Unpack bool
	// Threshold is the disk use, in percent, that must not be passed. It defaults to
	// preload.DefaultThreshold.
	Threshold int
	// Reserve is room that something else will need on the same disk.
	Reserve int64
	// BytesPerSecond limits all transfers together; 0 is no limit.
	BytesPerSecond int64
	// Concurrency is the number of blobs in flight.
	Concurrency  int
	StallTimeout time.Duration
	// Progress, if set, is updated as bytes arrive.
	Progress *Progress
}

// run is one call of Preload.
type run struct {
	*Node
	Options
	repo    Repo
	release api.Release
	wanted  preload.Wanted
	limiter *rate.Limiter
}

// Preload loads the images of the repo's release that the node lacks, and with a host root
// stages the RKE2 and agent archives. When they would not fit it returns a
// *preload.NoRoomError before it writes. The result is filled in as far as the run came.
func (n *Node) Preload(ctx context.Context, repo Repo, options Options) (api.PreloadResult, error) {
	options.Threshold = cmp.Or(options.Threshold, preload.DefaultThreshold)
	options.Concurrency = cmp.Or(options.Concurrency, DefaultConcurrency)
	options.StallTimeout = cmp.Or(options.StallTimeout, DefaultStallTimeout)
	options.Progress = cmp.Or(options.Progress, new(Progress))
	r := &run{Node: n, Options: options, repo: repo, limiter: newLimiter(options.BytesPerSecond)}
	result := api.PreloadResult{DryRun: options.DryRun, Images: []api.PreloadImage{}, Staged: []string{}}
	var err error
	if r.release, r.wanted, err = readRelease(ctx, repo); err != nil {
		return result, err
	}
	watched, stop := r.Progress.watch(ctx, r.StallTimeout)
	err = r.converge(watched, &result)
	if cause := context.Cause(watched); err != nil && cause != nil {
		err = cause
	}
	stop()
	result.BytesFetched, _ = r.Progress.Bytes()
	if err == nil && r.Unpack && !r.DryRun {
		err = r.unpack(ctx)
	}
	return result, cmp.Or(err, r.wanted.Err())
}

// Audit lists the release's images that the node lacks or holds incomplete.
func (n *Node) Audit(ctx context.Context, repo Repo) (api.AuditResult, error) {
	_, wanted, err := readRelease(ctx, repo)
	if err != nil {
		return api.AuditResult{}, err
	}
	s, err := n.survey(ctx, wanted.Images)
	if err != nil {
		return api.AuditResult{}, err
	}
	return preload.Audit(wanted, s.Inventory), nil
}

func readRelease(ctx context.Context, repo Repo) (api.Release, preload.Wanted, error) {
	release, err := repo.Release(ctx)
	if err != nil {
		return api.Release{}, preload.Wanted{}, err
	}
	// Loading another architecture's images would move tags that running pods depend on.
	if err := preload.CheckArchitecture(release, runtime.GOARCH); err != nil {
		return api.Release{}, preload.Wanted{}, err
	}
	catalog, err := repo.Images(ctx)
	if err != nil {
		return api.Release{}, preload.Wanted{}, err
	}
	wanted, err := preload.WantedImages(release, catalog)
	return release, wanted, err
}

// converge makes passes until one finds nothing left to do, so success rests on a fresh
// look at the node and not on the writes having returned.
func (r *run) converge(ctx context.Context, result *api.PreloadResult) error {
	for number := range maxPasses {
		p, err := r.newPass(ctx)
		if err != nil {
			return err
		}
		if number == 0 {
			if err := p.judge(ctx, result); err != nil || r.DryRun {
				return err
			}
		}
		p.markLoaded(result)
		if p.idle() {
			return r.dropLeases(ctx)
		}
		// Not found means that the kubelet or another run took something away meanwhile.
		if err := p.apply(ctx); err != nil && (!errdefs.IsNotFound(err) || number == maxPasses-1) {
			if errors.Is(err, ErrCorrupt) {
				err = fmt.Errorf("%w; check the ISO with 'isotool verify'", err)
			}
			return err
		}
	}
	return errors.New("images keep vanishing from this node as they are loaded; if the kubelet collects them, free some disk or use --pin")
}

// download opens a stream from the repo that is counted and paced.
func (r *run) download(ctx context.Context, open opener) opener {
	return func(offset int64) (io.ReadCloser, error) {
		stream, err := open(offset)
		if err != nil {
			return nil, err
		}
		return &download{ReadCloser: stream, ctx: ctx, limiter: r.limiter, progress: r.Progress}, nil
	}
}
