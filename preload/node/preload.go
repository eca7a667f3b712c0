//go:build linux

package node

import (
	"cmp"
	"context"
	"io"
	"runtime"
	"time"

	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/harvester-upgrade-repo/upgrade-repo/preload"
	"github.com/harvester-upgrade-repo/upgrade-repo/preload/node/internal/load"
	"github.com/harvester-upgrade-repo/upgrade-repo/preload/node/internal/transfer"
	"github.com/harvester-upgrade-repo/upgrade-repo/repo/api"
)

// Defaults of Options.
const (
	DefaultConcurrency  = 6
	DefaultStallTimeout = 5 * time.Minute
)

// Repo is what a node needs of an upgrade repo; *repo.Client is one. Its streams are
// expected to resume by themselves.
type Repo interface {
	Release(ctx context.Context) (api.Release, error)
	Images(ctx context.Context) (api.Images, error)
	OpenBlob(ctx context.Context, image string, blob ocispec.Descriptor, offset int64) (io.ReadCloser, error)
	OpenFile(ctx context.Context, path string, offset int64) (io.ReadCloser, error)
}

// Options configure a preload. The zero value works.
type Options struct {
	// DryRun plans and checks the disk space, but writes nothing.
	DryRun bool
	// Pin protects the images from the kubelet's collection until Unpin.
	Pin bool
	// Deep hashes every layer and staged archive that the release relies on, and replaces the damaged ones.
	Deep bool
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

// Progress counts a preload's bytes. It may be read while the preload runs.
type Progress struct{ meter transfer.Meter }

// Bytes returns the bytes fetched so far, and those to fetch in all.
func (p *Progress) Bytes() (done, total int64) { return p.meter.Bytes() }

// Preload loads the images of the repo's release that the node lacks, and with a host root
// stages the RKE2 and agent archives. It sets our lost pins again, and records on the node what it
// adds, for Undo. When that would not fit it returns a *preload.NoRoomError before it writes.
// After an error, the result describes the work done so far.
func (n *Node) Preload(ctx context.Context, repo Repo, options Options) (api.PreloadResult, error) {
	options.Threshold = cmp.Or(options.Threshold, preload.DefaultThreshold)
	options.Concurrency = cmp.Or(options.Concurrency, DefaultConcurrency)
	options.StallTimeout = cmp.Or(options.StallTimeout, DefaultStallTimeout)
	meter := &cmp.Or(options.Progress, new(Progress)).meter

	result := api.PreloadResult{DryRun: options.DryRun, Images: []api.PreloadImage{}, Staged: []string{}, LostPins: []string{}}
	release, wanted, err := readRelease(ctx, repo)
	if err != nil {
		return result, err
	}
	downloader := transfer.NewDownloader(repo, meter, options.BytesPerSecond)
	p := &preloader{survey: n.newSurvey(release, wanted, downloader, options.Deep), options: options}
	watched, stop := meter.Watch(ctx, options.StallTimeout)
	err = p.run(watched, &result)
	if cause := context.Cause(watched); err != nil && cause != nil {
		err = cause
	}
	stop()
	result.BytesFetched, _ = meter.Bytes()
	if err == nil && options.Unpack && !options.DryRun {
		err = load.Unpack(ctx, n.store, wanted.Images)
	}
	if err != nil {
		return result, err
	}
	return result, wanted.Err()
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
