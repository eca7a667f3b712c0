// Package push copies images from a catalog to a registry, under their paths without the origin
// host, which is how containerd asks a mirror for them. Blobs go straight from the ISO: nothing is unpacked.
package push

import (
	"cmp"
	"context"
	"errors"
	"io"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/remote/transport"
	"github.com/google/go-containerregistry/pkg/v1/types"
	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
	"golang.org/x/sync/errgroup"
	"golang.org/x/sync/semaphore"

	"github.com/harvester-upgrade-repo/upgrade-repo/isotool/httpio"
	"github.com/harvester-upgrade-repo/upgrade-repo/repo"
	"github.com/harvester-upgrade-repo/upgrade-repo/repo/internal/registryhttp"
)

const (
	// DefaultJobs is the number of requests to the registry at a time.
	DefaultJobs = 8
	// StallTimeout is the silence that a Transport should allow. It is long, because a registry
	// sends nothing while it commits a large blob.
	StallTimeout = 5 * time.Minute
)

// Options configures Run. The zero value works.
type Options struct {
	// Transport defaults to go-containerregistry's.
	Transport http.RoundTripper
	// Without a Username, credentials come from Docker's or Podman's store.
	Username, Password string
	// OriginalLayers sends the layers as the ISO's archives hold them, and not in zstd.
	OriginalLayers bool
	// Jobs defaults to DefaultJobs.
	Jobs int
	// Progress, if not nil, is told the bytes dealt with, and those of the images indexed so far.
	// It is called from several goroutines.
	Progress func(done, total int64)

	retries httpio.Limits
}

// Result is a Plan after Run, with what was sent.
type Result struct {
	Plan
	// RegistryURL has the scheme that the registry was spoken to with.
	RegistryURL   string `json:"registryURL,omitempty"`
	BlobsUploaded int64  `json:"blobsUploaded"`
	BytesUploaded int64  `json:"bytesUploaded"`
	// BlobsReused counts those that a repository had, or could mount from another.
	BlobsReused int64 `json:"blobsReused"`
}

// Run pushes each image as soon as its archive is indexed, and then reads it back from the
// registry. An image that a damaged archive cannot supply gets an Error, and the rest go on.
// They also go on past a tag that cannot be moved and past an index that lacks platforms, for which
// Run returns an ErrTagTaken or an ErrPartialIndex at the end.
func Run(ctx context.Context, catalog *repo.Catalog, plan Plan, opts Options) (Result, error) {
	p, err := newPusher(catalog, plan.target, opts)
	if err != nil {
		return Result{}, err
	}
	result := Result{Plan: plan}
	result.Images = slices.Clone(plan.Images)
	if len(plan.Images) > 0 {
		if err := p.connect(ctx, plan.Images[0].reference); err != nil {
			return Result{}, p.explain(plan.Images[0], err)
		}
	}
	result.RegistryURL = p.scheme.url(p.target)
	images, running := errgroup.WithContext(ctx)
	passedOver := make([]error, len(result.Images))
	for i := range result.Images {
		images.Go(func() error {
			image := &result.Images[i]
			err := p.explain(*image, p.pushImage(running, image))
			// An image that fails cancels its uploads, which others may share. Only its own error has the cause.
			if errors.Is(err, ErrTagTaken) || errors.Is(err, ErrPartialIndex) || errors.Is(err, context.Canceled) {
				passedOver[i], err = err, nil
			}
			return err
		})
	}
	err = images.Wait()
	err = cmp.Or(err, ctx.Err(), errors.Join(passedOver...))
	result.BlobsUploaded, result.BytesUploaded, result.BlobsReused = p.blobsUploaded.Load(), p.bytesUploaded.Load(), p.blobsReused.Load()
	return result, err
}

type pusher struct {
	Options
	target  Target
	catalog *repo.Catalog
	remote  *remote.Pusher
	puller  *remote.Puller
	scheme  *schemeGuard
	jobs    *semaphore.Weighted
	// referrers is held while a manifest with a subject is sent.
	referrers sync.Mutex

	// placements holds a *placement for each blob's digest, and for each blob in each repository.
	placements                                sync.Map
	blobsUploaded, bytesUploaded, blobsReused atomic.Int64
	done, total                               atomic.Int64
}

func newPusher(catalog *repo.Catalog, target Target, opts Options) (p *pusher, err error) {
	p = &pusher{Options: opts, target: target, catalog: catalog, jobs: semaphore.NewWeighted(int64(cmp.Or(max(opts.Jobs, 0), DefaultJobs)))}
	p.scheme = newSchemeGuard(target, registryhttp.NewTransport(cmp.Or(opts.Transport, remote.DefaultTransport)))
	auth := remote.WithAuthFromKeychain(authn.DefaultKeychain)
	if opts.Username != "" {
		auth = remote.WithAuth(&authn.Basic{Username: opts.Username, Password: opts.Password})
	}
	options := append(registryhttp.Options(p.scheme), auth)
	if p.remote, err = remote.NewPusher(options...); err != nil {
		return nil, err
	}
	p.puller, err = remote.NewPuller(options...)
	return p, err
}

// connect finds the registry's scheme, and tries the credentials, so that a wrong address or
// password does not wait for the index.
func (p *pusher) connect(ctx context.Context, ref name.Reference) error {
	err := p.retry(ctx, func() error {
		challenge, err := transport.Ping(ctx, ref.Context().Registry, p.scheme)
		refusal, refused := errors.AsType[*transport.Error](err)
		switch {
		case err == nil:
			p.scheme.settle(challenge.Insecure)
			return nil
		case !refused:
			return httpio.Permanent(err)
		case errors.Is(err, http.ErrSchemeMismatch):
			return refusal // The error holds both attempts, and only the one without TLS counts.
		}
		return err
	})
	if err != nil {
		return connectError{err}
	}
	if _, err := p.get(ctx, ref); err != nil && !pastLogin(err) {
		return err
	}
	return nil
}

func (p *pusher) pushImage(ctx context.Context, planned *Image) error {
	manifest, keepsDigest, err := p.catalog.Verbatim(ctx, planned.Name)
	if damaged, ok := errors.AsType[*repo.ArchiveError](err); ok && !damaged.Temporary {
		planned.Error = err.Error()
		return nil
	} else if err != nil {
		return err
	}
	if keepsDigest {
		return p.sendVerbatim(ctx, planned, manifest)
	}
	image, err := p.catalog.Image(ctx, planned.Name)
	if err != nil {
		return err
	}
	return p.sendImage(ctx, planned, image)
}

// withJob runs requests as one of Options.Jobs.
func (p *pusher) withJob(ctx context.Context, requests func() error) error {
	if err := p.jobs.Acquire(ctx, 1); err != nil {
		return err
	}
	defer p.jobs.Release(1)
	return requests()
}

func (p *pusher) retry(ctx context.Context, operation func() error) error {
	return registryhttp.Retry(ctx, cmp.Or(p.retries, httpio.ShortRetries()), operation)
}

type rawManifest struct {
	data      []byte
	mediaType string
}

func (m rawManifest) RawManifest() ([]byte, error)        { return m.data, nil }
func (m rawManifest) MediaType() (types.MediaType, error) { return types.MediaType(m.mediaType), nil }

func (p *pusher) putManifest(ctx context.Context, from string, to name.Reference, manifest ocispec.Descriptor) error {
	data, err := p.readBlob(ctx, from, manifest.Digest)
	if err != nil {
		return err
	}
	return p.put(ctx, to, rawManifest{data, manifest.MediaType})
}

func (p *pusher) put(ctx context.Context, to name.Reference, manifest rawManifest) error {
	return p.retry(ctx, func() error { return p.remote.Put(ctx, to, manifest) })
}

// readBlob reads a manifest or a config from the catalog.
func (p *pusher) readBlob(ctx context.Context, from string, wanted digest.Digest) ([]byte, error) {
	blob, err := p.catalog.OpenBlob(ctx, from, wanted)
	if err != nil {
		return nil, err
	}
	defer blob.Close()
	return io.ReadAll(blob)
}
