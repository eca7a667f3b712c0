package push

import (
	"context"
	"fmt"
	"maps"
	"slices"

	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/harvester-upgrade-repo/upgrade-repo/repo/internal/oci"
	"github.com/harvester-upgrade-repo/upgrade-repo/repo/internal/registryhttp"
)

// entries returns what an index must list to serve all of v.
func (v verbatim) entries() (entries []ocispec.Descriptor) {
	if !v.manifest.IsIndex() {
		return []ocispec.Descriptor{v.Descriptor}
	}
	for _, child := range v.children {
		entries = append(entries, child.Descriptor)
	}
	return entries
}

// images returns the manifests in v that are for a platform.
func (v verbatim) images() (images []verbatim) {
	if !v.manifest.IsIndex() && v.Platform != nil && !oci.IsAttestation(v.Descriptor) {
		return []verbatim{v}
	}
	for _, child := range v.children {
		images = append(images, child.images()...)
	}
	return images
}

// tagVerbatim points a tag at our manifest. If that would drop a platform from the tag, or the
// registry refuses a partial index, the tag gets a new index instead.
func (p *pusher) tagVerbatim(ctx context.Context, planned *Image, from string, ours verbatim) error {
	tag := planned.reference
	held, err := p.inspect(ctx, tag)
	switch {
	case err != nil:
		return err
	case held.hidden != nil:
		return p.leaveHidden(ctx, planned, outgoing{manifest: ours.Descriptor}, held.hidden)
	case held.digest == ours.Digest.String():
		return p.confirm(ctx, planned, ours.Digest, ours.Digest, ours.blobs())
	}
	if held.replaced, held.others, err = p.partitionVerbatim(ctx, planned, held, ours); err != nil {
		return err
	}
	if len(ours.images()) == 0 {
		if leave, err := mustLeave(planned, held, ours); leave {
			return err
		}
	}
	// Under its digest it serves name@digest and its signatures, whatever the tag leads to.
	accepted, err := p.offer(ctx, from, tag.Context(), ours)
	if err != nil {
		return err
	}
	tagged := ours.Digest
	if accepted && len(held.others) == 0 {
		err = p.putVerbatim(ctx, from, tag, ours)
	} else {
		tagged, err = p.joinIndex(ctx, tag, ours.entries(), held)
	}
	if err != nil {
		return p.acceptVerbatimRefusal(ctx, planned, held, ours, err)
	}
	planned.recordMove(held, tagged)
	if tagged != ours.Digest {
		planned.SourceDigest = ours.Digest.String()
	}
	return p.confirm(ctx, planned, tagged, tagged, ours.blobs())
}

// partitionVerbatim is partition for each of our platforms in turn.
func (p *pusher) partitionVerbatim(ctx context.Context, planned *Image, held tagContent, ours verbatim) (replaced []heldImage, others []ocispec.Descriptor, err error) {
	images := ours.images()
	if len(images) == 0 {
		replaced, others, err = p.partition(ctx, planned.reference.Context(), held, ocispec.Platform{})
		return replaced, slices.DeleteFunc(others, func(entry ocispec.Descriptor) bool { return entry.Platform == nil }), err
	}
	for _, image := range images {
		some, rest, err := p.partition(ctx, planned.reference.Context(), held, *image.Platform)
		if err != nil {
			return nil, nil, err
		}
		replaced, held.index.Manifests = append(replaced, some...), rest
	}
	return replaced, slices.DeleteFunc(held.index.Manifests, func(entry ocispec.Descriptor) bool {
		return slices.ContainsFunc(ours.entries(), func(own ocispec.Descriptor) bool { return own.Digest == entry.Digest })
	}), nil
}

// mustLeave reports whether an artifact would replace an image, or signatures that it lacks.
// cosign keeps all of an image's signatures under one tag, as the layers of one manifest.
func mustLeave(planned *Image, held tagContent, ours verbatim) (bool, error) {
	if len(held.others) > 0 {
		return true, fmt.Errorf("%w: it serves an image, and this is an artifact; push under another prefix", ErrTagTaken)
	}
	if len(held.replaced) == 0 || oci.SubjectOfTag(planned.reference.Identifier()) == "" {
		return false, nil
	}
	switch theirs := held.replaced[0].manifest.Layers; {
	case holdsAll(ours.manifest.Layers, theirs):
		return false, nil
	case holdsAll(theirs, ours.manifest.Layers):
		planned.Digest, planned.Unchanged = held.digest, true
		return true, nil
	}
	return true, fmt.Errorf("%w: it holds signatures that the source lacks; have the tag deleted and sign again afterwards, or push under another prefix", ErrTagTaken)
}

// holdsAll compares annotations too. Every key signs the same layer, and the signature is an annotation.
func holdsAll(held, wanted []ocispec.Descriptor) bool {
	return !slices.ContainsFunc(wanted, func(one ocispec.Descriptor) bool {
		return !slices.ContainsFunc(held, func(other ocispec.Descriptor) bool {
			return other.Digest == one.Digest && maps.Equal(other.Annotations, one.Annotations)
		})
	})
}

// acceptVerbatimRefusal is content with a tag that may not be moved, if that has our image for each platform.
func (p *pusher) acceptVerbatimRefusal(ctx context.Context, planned *Image, held tagContent, ours verbatim, refusal error) error {
	if held.digest == "" || registryhttp.Status(refusal) == 0 || registryhttp.MayPass(refusal) {
		return refusal
	}
	taken := fmt.Errorf("%w: it holds something else, and %s; have the tag deleted or made mutable, or push under another prefix",
		ErrTagTaken, registryhttp.Describe(refusal))
	for _, image := range ours.images() {
		same, found := held.sameImage(outgoing{blobs: []ocispec.Descriptor{image.manifest.Config}})
		if !found {
			return taken
		}
		if err := p.keep(ctx, &Image{reference: planned.reference}, same); err != nil {
			return err
		}
	}
	if len(ours.images()) == 0 {
		return taken
	}
	planned.Digest, planned.SourceDigest, planned.Unchanged = held.digest, ours.Digest.String(), true
	return nil
}
