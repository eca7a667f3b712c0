package push

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/containerd/platforms"
	"github.com/google/go-containerregistry/pkg/name"
	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
	"golang.org/x/sync/errgroup"

	"github.com/harvester-upgrade-repo/upgrade-repo/metadata"
	"github.com/harvester-upgrade-repo/upgrade-repo/repo/api"
	"github.com/harvester-upgrade-repo/upgrade-repo/repo/internal/oci"
	"github.com/harvester-upgrade-repo/upgrade-repo/repo/internal/registryhttp"
)

// outgoing is an image in the form in which it is sent.
type outgoing struct {
	// from is its repository in the catalog.
	from     string
	manifest ocispec.Descriptor
	// blobs holds the config and then the layers.
	blobs    []ocispec.Descriptor
	platform ocispec.Platform
}

func (p *pusher) outgoing(ctx context.Context, image api.Image, to name.Reference) (outgoing, error) {
	ours := outgoing{manifest: image.Manifest, blobs: []ocispec.Descriptor{image.Config}}
	ours.from, _ = metadata.SplitName(image.Name)
	// A name by digest refers to the archive's own manifest, which lists the original layers.
	_, byDigest := to.(name.Digest)
	for _, layer := range image.Layers {
		if p.OriginalLayers || byDigest {
			ours.manifest, layer.Blob = image.OriginalManifest, layer.Original
		}
		ours.blobs = append(ours.blobs, layer.Blob)
	}
	config, err := p.readBlob(ctx, ours.from, image.Config.Digest)
	if platform := parsePlatform(config); platform != nil {
		ours.platform = *platform
	}
	return ours, err
}

// sendImage makes the planned reference serve an image, beside any other platform that it serves.
func (p *pusher) sendImage(ctx context.Context, planned *Image, image api.Image) error {
	ref := planned.reference
	ours, err := p.outgoing(ctx, image, ref)
	if err != nil {
		return err
	}
	held, err := p.examine(ctx, ref, ours)
	if err != nil {
		return err
	}
	// An index that has the image already is left as it is, since it may be signed or named by digest.
	if same, found := held.sameImage(ours); found && held.isIndex && (!p.OriginalLayers || !same.hasZstdLayers()) {
		if p.withJob(ctx, func() error { return p.keep(ctx, planned, same) }) == nil {
			return nil
		}
	}
	uploads, uploadCtx := errgroup.WithContext(ctx)
	for _, blob := range ours.blobs {
		uploads.Go(func() error { return p.place(uploadCtx, ours.from, ref.Context(), blob) })
	}
	if err := uploads.Wait(); err != nil {
		return err
	}
	tagged := ours.manifest.Digest
	if held.digest != tagged.String() {
		// The uploads may have taken minutes, in which another platform may have been pushed.
		if held, err = p.examine(ctx, ref, ours); err != nil {
			return err
		}
	}
	switch {
	case held.hidden != nil:
		return p.withJob(ctx, func() error { return p.leaveHidden(ctx, planned, ours, held.hidden) })
	case held.digest != tagged.String():
		err = p.withJob(ctx, func() (err error) {
			tagged, err = p.moveTag(ctx, planned, ours, held)
			return err
		})
		if err != nil {
			return p.acceptRefusal(ctx, planned, ours, err)
		}
	}
	return p.withJob(ctx, func() error { return p.confirm(ctx, planned, tagged, ours.manifest.Digest, ours.blobs) })
}

// moveTag points the tag at our manifest, or at an index of that and the tag's other platforms.
// It returns the digest that the tag now has.
func (p *pusher) moveTag(ctx context.Context, planned *Image, ours outgoing, held tagContent) (tagged digest.Digest, err error) {
	ref := planned.reference
	switch {
	case len(held.others) == 0:
		tagged, err = ours.manifest.Digest, p.putManifest(ctx, ours.from, ref, ours.manifest)
	case ours.platform.Architecture == "":
		err = fmt.Errorf("%w: it serves other platforms, and this image states none; push under another prefix", ErrTagTaken)
	default:
		if err = p.putManifest(ctx, ours.from, ref.Context().Digest(ours.manifest.Digest.String()), ours.manifest); err == nil {
			entry := ocispec.Descriptor{MediaType: ours.manifest.MediaType, Digest: ours.manifest.Digest, Size: ours.manifest.Size, Platform: &ours.platform}
			tagged, err = p.joinIndex(ctx, ref, []ocispec.Descriptor{entry}, held)
		}
	}
	if err != nil {
		return "", err
	}
	planned.recordMove(held, tagged)
	return tagged, nil
}

// joinIndex gives the tag an index of our entries and of the tag's other platforms.
func (p *pusher) joinIndex(ctx context.Context, tag name.Reference, ours []ocispec.Descriptor, held tagContent) (digest.Digest, error) {
	// An OCI index may list Docker's manifests too, which does not hold the other way round.
	index := ocispec.Index{MediaType: ocispec.MediaTypeImageIndex, Annotations: held.index.Annotations}
	index.SchemaVersion, index.Manifests = 2, slices.Concat(ours, held.others)
	data, err := json.Marshal(index)
	joined := digest.FromBytes(data)
	if err != nil || joined.String() == held.digest {
		return joined, err
	}
	return joined, p.put(ctx, tag, rawManifest{data, index.MediaType})
}

// recordMove notes what the tag held before it came to lead to tagged, and what it still serves of that.
func (i *Image) recordMove(held tagContent, tagged digest.Digest) {
	if held.digest != tagged.String() {
		i.Replaced = held.digest
	}
	var kept []string
	for _, other := range held.others {
		if other.Platform != nil && !oci.IsAttestation(other) {
			kept = withSorted(kept, platforms.Format(*other.Platform))
		}
	}
	i.KeptPlatforms = strings.Join(kept, ", ")
}

// acceptRefusal is content with a tag that may not be moved, if that has the image already.
// Registries share no status or code for such a tag, so any lasting refusal is looked into.
func (p *pusher) acceptRefusal(ctx context.Context, planned *Image, ours outgoing, refusal error) error {
	if registryhttp.Status(refusal) == 0 || registryhttp.MayPass(refusal) {
		return refusal
	}
	held, err := p.examine(ctx, planned.reference, ours)
	if err != nil || held.digest == "" {
		return refusal
	}
	return p.withJob(ctx, func() error {
		if held.digest == ours.manifest.Digest.String() {
			return p.confirm(ctx, planned, ours.manifest.Digest, ours.manifest.Digest, ours.blobs)
		}
		if same, found := held.sameImage(ours); found {
			return p.keep(ctx, planned, same)
		}
		if refusesManifest(refusal) {
			return refusal
		}
		return fmt.Errorf("%w: it holds another image, and %s; have the tag deleted or made mutable, or push under another prefix",
			ErrTagTaken, registryhttp.Describe(refusal))
	})
}

// keep accepts the registry's own copy of an image, once that has proved to be whole.
func (p *pusher) keep(ctx context.Context, planned *Image, same heldImage) error {
	err := p.checkBlobs(ctx, planned.reference.Context(), append([]ocispec.Descriptor{same.manifest.Config}, same.manifest.Layers...))
	if registryhttp.Status(err) == http.StatusNotFound {
		return fmt.Errorf("%w: it holds this image, but lacks a blob of it; have the tag deleted", ErrTagTaken)
	} else if err != nil {
		return err
	}
	planned.Digest, planned.Unchanged = same.Digest.String(), true
	return nil
}

// leaveHidden deals with a tag that the registry has and does not show. Moving it could drop a
// platform. It passes as unchecked if the repository has our manifest, as after an earlier push.
func (p *pusher) leaveHidden(ctx context.Context, planned *Image, ours outgoing, refusal error) error {
	_, err := p.get(ctx, planned.reference.Context().Digest(ours.manifest.Digest.String()))
	switch {
	case registryhttp.Status(err) == http.StatusNotFound:
		return fmt.Errorf("%w: it holds another manifest, which may have other platforms, and %s when asked for that; have the tag scanned or deleted",
			ErrTagTaken, registryhttp.Describe(refusal))
	case err != nil && !forbidden(err):
		return err
	}
	planned.Unchecked, planned.Unchanged = registryhttp.Describe(refusal), true
	return nil
}

// confirm reads back what was pushed. A registry's policy may forbid that until it has scanned the image.
func (p *pusher) confirm(ctx context.Context, planned *Image, tagged, manifest digest.Digest, blobs []ocispec.Descriptor) error {
	switch err := p.readBack(ctx, planned.reference, ocispec.Descriptor{Digest: tagged}, blobs); {
	case forbidden(err):
		planned.Unchecked = registryhttp.Describe(err)
	case err != nil:
		return stepError{"checking it afterwards", err}
	default:
		planned.Digest = manifest.String()
	}
	return nil
}

// readBack checks that the reference leads to our manifest and that the registry has each blob.
func (p *pusher) readBack(ctx context.Context, ref name.Reference, manifest ocispec.Descriptor, blobs []ocispec.Descriptor) error {
	stored, err := p.get(ctx, ref)
	if err != nil {
		return err
	}
	if stored.Digest.String() != manifest.Digest.String() {
		return fmt.Errorf("the registry serves manifest %s, not %s; check what else writes to it, or caches in front of it", stored.Digest, manifest.Digest)
	}
	return p.checkBlobs(ctx, ref.Context(), blobs)
}

func (p *pusher) checkBlobs(ctx context.Context, repository name.Repository, blobs []ocispec.Descriptor) error {
	for _, blob := range blobs {
		err := p.retry(ctx, func() error {
			layer, err := p.puller.Layer(ctx, repository.Digest(blob.Digest.String()))
			if err != nil {
				return err
			}
			size, err := layer.Size()
			if err == nil && size >= 0 && size != blob.Size {
				return fmt.Errorf("the registry has %d bytes of %s, not %d; have that blob deleted there", size, blob.Digest, blob.Size)
			}
			return err
		})
		if err != nil {
			return err
		}
	}
	return nil
}
