package push

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"net/http"
	"slices"
	"strings"

	"github.com/containerd/platforms"
	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/harvester-upgrade-repo/upgrade-repo/repo/internal/oci"
	"github.com/harvester-upgrade-repo/upgrade-repo/repo/internal/registryhttp"
)

// tagContent is what a tag, or a digest, leads to in the registry. The zero value is nothing.
type tagContent struct {
	digest string
	// hidden says why the registry does not show a tag that it has.
	hidden error
	// index is the tag's index, or else a new one that lists its one manifest.
	index   ocispec.Index
	isIndex bool
	// replaced and others divide the entries into those for our platform and the rest.
	replaced []heldImage
	others   []ocispec.Descriptor
}

// inspect reads what a reference leads to.
func (p *pusher) inspect(ctx context.Context, ref name.Reference) (held tagContent, err error) {
	stored, err := p.get(ctx, ref)
	switch {
	case registryhttp.Status(err) == http.StatusNotFound:
		return tagContent{}, nil
	case forbidden(err) && p.isListed(ctx, ref, err):
		return tagContent{hidden: err}, nil
	case forbidden(err):
		return tagContent{}, nil
	case err != nil:
		return tagContent{}, err
	}
	held = tagContent{digest: stored.Digest.String(), isIndex: stored.MediaType.IsIndex()}
	if held.isIndex {
		return held, json.Unmarshal(stored.Manifest, &held.index)
	}
	held.index.Manifests = []ocispec.Descriptor{{MediaType: string(stored.MediaType), Digest: digest.Digest(held.digest), Size: stored.Size}}
	return held, nil
}

// forbidden reports a refusal to show something, such as Harbor's 412 for an image that is not scanned yet.
func forbidden(err error) bool {
	status := registryhttp.Status(err)
	return status == http.StatusPreconditionFailed || status == http.StatusForbidden
}

// isListed reports whether a tag exists that the registry refused to show. Some registries
// answer 403 for a repository that has no manifest yet.
func (p *pusher) isListed(ctx context.Context, ref name.Reference, refusal error) bool {
	var tags []string
	err := p.retry(ctx, func() (err error) {
		tags, err = p.puller.List(ctx, ref.Context())
		return err
	})
	if err == nil || registryhttp.Status(err) == http.StatusNotFound {
		return slices.Contains(tags, ref.Identifier())
	}
	return !forbidden(err) || registryhttp.Status(refusal) != http.StatusForbidden
}

func (p *pusher) get(ctx context.Context, ref name.Reference) (stored *remote.Descriptor, err error) {
	err = p.retry(ctx, func() error {
		stored, err = p.puller.Get(ctx, ref)
		return err
	})
	return stored, err
}

// heldImage is an image that a tag holds.
type heldImage struct {
	ocispec.Descriptor
	manifest ocispec.Manifest
}

// examine is inspect for a tag that is to serve our image.
func (p *pusher) examine(ctx context.Context, ref name.Reference, ours outgoing) (held tagContent, err error) {
	err = p.withJob(ctx, func() error {
		if held, err = p.inspect(ctx, ref); err == nil && held.digest != ours.manifest.Digest.String() {
			held.replaced, held.others, err = p.partition(ctx, ref.Context(), held, ours.platform)
		}
		return err
	})
	return held, err
}

// partition separates the entries for our platform from those that must stay. A lone manifest that
// states no platform is not another architecture, and is replaced.
func (p *pusher) partition(ctx context.Context, repository name.Repository, held tagContent, ours ocispec.Platform) (replaced []heldImage, others []ocispec.Descriptor, err error) {
	for _, entry := range held.index.Manifests {
		if entry.Platform != nil && !samePlatform(*entry.Platform, ours) {
			others = append(others, entry)
			continue
		}
		stored, err := p.get(ctx, repository.Digest(entry.Digest.String()))
		if registryhttp.Status(err) == http.StatusNotFound {
			continue // The index names a manifest that was never copied.
		} else if err != nil {
			return nil, nil, err
		}
		var manifest ocispec.Manifest
		if err := json.Unmarshal(stored.Manifest, &manifest); err != nil {
			return nil, nil, err
		}
		if entry.Platform == nil {
			if entry.Platform, err = p.platformOf(ctx, stored); err != nil {
				return nil, nil, err
			}
		}
		if entry.Platform == nil && held.isIndex || entry.Platform != nil && !samePlatform(*entry.Platform, ours) {
			others = append(others, entry)
		} else {
			replaced = append(replaced, heldImage{entry, manifest})
		}
	}
	return replaced, slices.DeleteFunc(others, func(entry ocispec.Descriptor) bool {
		return slices.ContainsFunc(replaced, func(old heldImage) bool { return entry.Annotations[oci.AttestedAnnotation] == old.Digest.String() })
	}), nil
}

// platformOf returns the platform in an image's config, or nil if it is no image or states none.
func (p *pusher) platformOf(ctx context.Context, stored *remote.Descriptor) (*ocispec.Platform, error) {
	manifest, err := v1.ParseManifest(bytes.NewReader(stored.Manifest))
	if err != nil || !stored.MediaType.IsImage() || !manifest.Config.MediaType.IsConfig() {
		return nil, nil //nolint:nilerr // what is no image has no platform
	}
	var config []byte
	err = p.retry(ctx, func() error {
		image, err := stored.Image()
		if err == nil {
			config, err = image.RawConfigFile()
		}
		return err
	})
	return parsePlatform(config), err
}

func parsePlatform(config []byte) *ocispec.Platform {
	var platform ocispec.Platform
	if json.Unmarshal(config, &platform) != nil || platform.Architecture == "" {
		return nil
	}
	return &platform
}

func samePlatform(a, b ocispec.Platform) bool {
	a.OS, b.OS = cmp.Or(a.OS, "linux"), cmp.Or(b.OS, "linux")
	return platforms.NewMatcher(a).Match(b) && platforms.NewMatcher(b).Match(a)
}

// sameImage returns the entry that has the image ID of ours, whatever the form of its layers.
func (c tagContent) sameImage(ours outgoing) (heldImage, bool) {
	i := slices.IndexFunc(c.replaced, func(entry heldImage) bool { return entry.manifest.Config.Digest == ours.blobs[0].Digest })
	if i < 0 {
		return heldImage{}, false
	}
	return c.replaced[i], true
}

func (h heldImage) hasZstdLayers() bool {
	return slices.ContainsFunc(h.manifest.Layers, func(layer ocispec.Descriptor) bool { return strings.HasSuffix(layer.MediaType, "zstd") })
}
