package push

import (
	"context"
	"errors"

	"github.com/google/go-containerregistry/pkg/name"
	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
	"golang.org/x/sync/errgroup"

	"github.com/harvester-upgrade-repo/upgrade-repo/metadata"
	"github.com/harvester-upgrade-repo/upgrade-repo/repo"
	"github.com/harvester-upgrade-repo/upgrade-repo/repo/internal/oci"
	"github.com/harvester-upgrade-repo/upgrade-repo/repo/internal/registryhttp"
)

// ErrPartialIndex marks an index that is named by its digest, of which the source holds only some
// platforms. Most registries refuse such an index.
var ErrPartialIndex = errors.New("the source holds only some platforms of this index, and the registry wants them all")

// verbatim is a manifest or an index that is sent byte for byte, with what the catalog holds below it.
type verbatim struct {
	// Descriptor has the platform of an image, if it states one.
	ocispec.Descriptor
	manifest oci.Manifest
	children []verbatim
	// partial is set for an index that lists something which the catalog lacks.
	partial bool
}

func (p *pusher) readVerbatim(ctx context.Context, from string, descriptor ocispec.Descriptor) (v verbatim, err error) {
	text, err := p.readBlob(ctx, from, descriptor.Digest)
	if err != nil {
		return v, err
	}
	v.Descriptor = descriptor
	if v.manifest, err = oci.ParseManifest(text); err != nil {
		return v, err
	}
	if v.manifest.IsImage() && v.Platform == nil {
		if text, err = p.readBlob(ctx, from, v.manifest.Config.Digest); err != nil {
			return v, err
		}
		v.Platform = parsePlatform(text)
	}
	for _, entry := range v.manifest.Manifests {
		child, err := p.readVerbatim(ctx, from, entry)
		if err == nil && !child.partial {
			v.children = append(v.children, child)
		} else if v.partial = true; err != nil && !errors.Is(err, repo.ErrUnknown) {
			return v, err
		}
	}
	return v, nil
}

func (v verbatim) blobs() []ocispec.Descriptor {
	blobs := v.manifest.Blobs()
	for _, child := range v.children {
		blobs = append(blobs, child.blobs()...)
	}
	return blobs
}

// sendVerbatim sends an artifact, or an image that must keep its digest.
func (p *pusher) sendVerbatim(ctx context.Context, planned *Image, root ocispec.Descriptor) error {
	from, tag := metadata.SplitName(planned.Name)
	ours, err := p.readVerbatim(ctx, from, root)
	if err != nil {
		return sourceError{err}
	}
	to := planned.reference.Context()
	uploads, uploadCtx := errgroup.WithContext(ctx)
	for _, blob := range ours.blobs() {
		uploads.Go(func() error { return p.place(uploadCtx, from, to, blob) })
	}
	if err := uploads.Wait(); err != nil {
		return err
	}
	// The registry's own list of referrers gains each of ours as it arrives, and must not be replaced.
	if subject := oci.SubjectOfTag(tag); subject != "" && tag == oci.ReferrersTag(subject) && ours.manifest.IsIndex() {
		planned.reference = to.Digest(root.Digest.String())
		planned.Destination = planned.reference.Name()
	}
	return p.withJob(ctx, func() error {
		if err := p.putChildren(ctx, from, to, ours); err != nil {
			return err
		}
		if _, byDigest := planned.reference.(name.Digest); !byDigest {
			return p.tagVerbatim(ctx, planned, from, ours)
		}
		if accepted, err := p.offer(ctx, from, to, ours); err != nil {
			return err
		} else if !accepted {
			return ErrPartialIndex
		}
		return p.confirm(ctx, planned, ours.Digest, ours.Digest, ours.blobs())
	})
}

func (p *pusher) putChildren(ctx context.Context, from string, to name.Repository, index verbatim) error {
	for _, child := range index.children {
		if err := p.putChildren(ctx, from, to, child); err != nil {
			return err
		}
		if err := p.putVerbatim(ctx, from, to.Digest(child.Digest.String()), child); err != nil {
			return err
		}
	}
	return nil
}

// offer puts a manifest under its digest. Only a partial index may be refused without an error.
func (p *pusher) offer(ctx context.Context, from string, to name.Repository, ours verbatim) (accepted bool, err error) {
	err = p.putVerbatim(ctx, from, to.Digest(ours.Digest.String()), ours)
	if ours.partial && registryhttp.Status(err) != 0 && !registryhttp.MayPass(err) {
		return false, nil
	}
	return err == nil, err
}

// putVerbatim sends one referrer at a time. In a registry without the referrers API,
// go-containerregistry adds each to a list under a tag, and two at once would lose one.
func (p *pusher) putVerbatim(ctx context.Context, from string, to name.Reference, ours verbatim) error {
	if ours.manifest.Subject != nil {
		p.referrers.Lock()
		defer p.referrers.Unlock()
	}
	err := p.putManifest(ctx, from, to, ours.Descriptor)
	if refusesManifest(err) {
		return verbatimRefusal{err}
	}
	return err
}

// verbatimRefusal is the refusal of a manifest for which there is no other form to try.
type verbatimRefusal struct{ error }

func (e verbatimRefusal) Unwrap() error { return e.error }

// identity is equal for two names only if either can stand for the other in a registry.
func identity(ctx context.Context, catalog *repo.Catalog, name string) (digest.Digest, error) {
	if manifest, keepsDigest, err := catalog.Verbatim(ctx, name); err != nil || keepsDigest {
		return manifest.Digest, err
	}
	image, err := catalog.Image(ctx, name)
	return image.ID, err
}
