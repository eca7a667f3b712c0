// Package push copies images from a catalog to a registry, under their paths without the origin
// host, which is how containerd asks a mirror for them. Blobs go straight from the ISO: nothing is unpacked.
package push

import (
	"cmp"
	"context"
	"errors"
	"fmt"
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
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
	"golang.org/x/sync/errgroup"
	"golang.org/x/sync/semaphore"

	"github.com/harvester-upgrade-repo/upgrade-repo/metadata"
	"github.com/harvester-upgrade-repo/upgrade-repo/repo"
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
}

// Result is a Plan after Run, with what was sent.
type Result struct {
	Plan
	BlobsUploaded int64 `json:"blobsUploaded"`
	BytesUploaded int64 `json:"bytesUploaded"`
	// BlobsReused counts those that a repository had, or could mount from another.
	BlobsReused int64 `json:"blobsReused"`
}

// Run pushes each image as soon as its archive is indexed, and then reads it back from the
// registry. An image that a damaged archive cannot supply gets an Error, and the rest go on.
func Run(ctx context.Context, catalog *repo.Catalog, plan Plan, opts Options) (Result, error) {
	p, err := newPusher(catalog, plan.target, opts)
	if err != nil {
		return Result{}, err
	}
	result := Result{Plan: plan}
	result.Images = slices.Clone(plan.Images)
	if len(plan.Images) > 0 {
		// A wrong address or password should not wait for the index.
		if _, err := p.puller.Head(ctx, plan.Images[0].reference); err != nil && !pastLogin(err) {
			return Result{}, p.explain(plan.Images[0], err)
		}
	}
	images, ctx := errgroup.WithContext(ctx)
	for i := range result.Images {
		images.Go(func() error {
			image := &result.Images[i]
			return p.explain(*image, p.pushImage(ctx, image))
		})
	}
	err = images.Wait()
	result.BlobsUploaded, result.BytesUploaded, result.BlobsReused = p.blobsUploaded.Load(), p.bytesUploaded.Load(), p.blobsReused.Load()
	return result, err
}

type pusher struct {
	Options
	target  Target
	catalog *repo.Catalog
	remote  *remote.Pusher
	puller  *remote.Puller
	jobs    *semaphore.Weighted

	// placements holds a *placement for each blob's digest, and for each blob in each repository.
	placements                                sync.Map
	blobsUploaded, bytesUploaded, blobsReused atomic.Int64
	done, total                               atomic.Int64
}

func newPusher(catalog *repo.Catalog, target Target, opts Options) (p *pusher, err error) {
	p = &pusher{Options: opts, target: target, catalog: catalog, jobs: semaphore.NewWeighted(int64(cmp.Or(max(opts.Jobs, 0), DefaultJobs)))}
	base := cmp.Or(opts.Transport, remote.DefaultTransport)
	if !target.PlainHTTP {
		base = tlsOnly{base}
	}
	auth := remote.WithAuthFromKeychain(authn.DefaultKeychain)
	if opts.Username != "" {
		auth = remote.WithAuth(&authn.Basic{Username: opts.Username, Password: opts.Password})
	}
	options := []remote.Option{auth, remote.WithTransport(base), remote.WithUserAgent("isotool")}
	if p.remote, err = remote.NewPusher(options...); err != nil {
		return nil, err
	}
	p.puller, err = remote.NewPuller(options...)
	return p, err
}

func (p *pusher) pushImage(ctx context.Context, planned *Image) error {
	image, err := p.catalog.Image(ctx, planned.Name)
	if damaged, ok := errors.AsType[*repo.ArchiveError](err); ok && !damaged.Temporary {
		planned.Error = err.Error()
		return nil
	} else if err != nil {
		return err
	}
	from, _ := metadata.SplitName(image.Name)
	manifest, blobs := image.Manifest, []ocispec.Descriptor{image.Config}
	// A name by digest refers to the archive's own manifest, which lists the original layers.
	_, byDigest := planned.reference.(name.Digest)
	for _, layer := range image.Layers {
		if p.OriginalLayers || byDigest {
			manifest, layer.Blob = image.OriginalManifest, layer.Original
		}
		blobs = append(blobs, layer.Blob)
	}
	uploads, uploadCtx := errgroup.WithContext(ctx)
	for _, blob := range blobs {
		uploads.Go(func() error { return p.place(uploadCtx, from, planned.reference.Context(), blob) })
	}
	if err := uploads.Wait(); err != nil {
		return err
	}
	if err := p.jobs.Acquire(ctx, 1); err != nil {
		return err
	}
	defer p.jobs.Release(1)
	held, err := p.heldBy(ctx, planned.reference)
	if err != nil {
		return err
	}
	if err := p.putManifest(ctx, from, planned.reference, manifest); err != nil {
		return err
	}
	if held != manifest.Digest.String() {
		planned.Replaced = held
	}
	if err := p.readBack(ctx, planned.reference, manifest, blobs); err != nil {
		return fmt.Errorf("checking it afterwards: %w", err)
	}
	planned.Digest = manifest.Digest.String()
	return nil
}

// heldBy returns the digest that a tag leads to, or "" if the registry shows none. Some registries
// answer 403 for a repository that does not exist yet.
func (p *pusher) heldBy(ctx context.Context, ref name.Reference) (string, error) {
	held, err := p.puller.Head(ctx, ref)
	if refusal, ok := errors.AsType[*transport.Error](err); ok && (refusal.StatusCode == http.StatusNotFound || refusal.StatusCode == http.StatusForbidden) {
		return "", nil
	} else if err != nil {
		return "", err
	}
	return held.Digest.String(), nil
}

type rawManifest struct {
	data      []byte
	mediaType string
}

func (m rawManifest) RawManifest() ([]byte, error)        { return m.data, nil }
func (m rawManifest) MediaType() (types.MediaType, error) { return types.MediaType(m.mediaType), nil }

func (p *pusher) putManifest(ctx context.Context, from string, to name.Reference, manifest ocispec.Descriptor) error {
	blob, err := p.catalog.OpenBlob(ctx, from, manifest.Digest)
	if err != nil {
		return err
	}
	defer blob.Close()
	data, err := io.ReadAll(blob)
	if err != nil {
		return err
	}
	return p.remote.Push(ctx, to, rawManifest{data, manifest.MediaType})
}

// readBack checks that the tag leads to our manifest and that the registry has each blob.
func (p *pusher) readBack(ctx context.Context, ref name.Reference, manifest ocispec.Descriptor, blobs []ocispec.Descriptor) error {
	stored, err := p.puller.Get(ctx, ref)
	if err != nil {
		return err
	}
	if stored.Digest.String() != manifest.Digest.String() {
		return fmt.Errorf("the registry serves manifest %s, not %s", stored.Digest, manifest.Digest)
	}
	for _, blob := range blobs {
		layer, err := p.puller.Layer(ctx, ref.Context().Digest(blob.Digest.String()))
		if err != nil {
			return err
		}
		if size, err := layer.Size(); err != nil {
			return err
		} else if size >= 0 && size != blob.Size {
			return fmt.Errorf("the registry has %d bytes of %s, not %d", size, blob.Digest, blob.Size)
		}
	}
	return nil
}
