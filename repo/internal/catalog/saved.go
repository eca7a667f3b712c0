package catalog

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/google/go-containerregistry/pkg/v1/tarball"
	"github.com/google/go-containerregistry/pkg/v1/types"
	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/harvester-upgrade-repo/upgrade-repo/metadata"
	"github.com/harvester-upgrade-repo/upgrade-repo/repo/internal/oci"
)

const dockerManifestFile = "manifest.json"

// These errors describe an archive that is intact, but was probably saved the wrong way.
var (
	ErrNoImages = errors.New("it holds neither manifest.json nor index.json, so it is not an image archive")
	ErrNoNames  = errors.New("none of its images has a name")
)

var (
	errNotImage = errors.New("it is an artifact and not an image")
	errTooDeep  = fmt.Errorf("its indexes are nested more than %d deep", oci.MaxIndexDepth)
)

// savedImage is one name in an archive, with the members that it leads to.
type savedImage struct {
	name  string
	fault error
	// entry is the name's entry in index.json, if it has one.
	entry ocispec.Descriptor

	config *member
	layers []*member
	// documents holds the archive's own manifest and then any indexes above it. Archives
	// without index.json have none.
	documents []document
	manifest  oci.Manifest

	platform ocispec.Platform
	diffIDs  []digest.Digest
}

type document struct {
	*member
	mediaType string
}

// savedImages follows index.json, as containerd does, and manifest.json for other names.
func (c *contents) savedImages(architecture string) ([]savedImage, error) {
	if !c.has(ocispec.ImageIndexFile) && !c.has(dockerManifestFile) {
		return nil, ErrNoImages
	}
	tops, err := c.indexEntries()
	if err != nil {
		return nil, err
	}
	entries, err := readFile[tarball.Manifest](c, dockerManifestFile)
	if err != nil {
		return nil, err
	}

	var images []savedImage
	seen := map[string]bool{}
	add := func(name string, load func(*savedImage) error) {
		image := savedImage{name: name}
		if full, err := metadata.NormalizeName(name); err == nil {
			image.name = full
		} else {
			image.fault = err
		}
		if !seen[image.name] {
			seen[image.name] = true
			if image.fault == nil {
				image.fault = load(&image)
			}
			images = append(images, image)
		}
	}
	for _, top := range preferring(architecture, tops) {
		if name := oci.NameOf(top); name != "" {
			add(name, func(image *savedImage) error {
				image.entry = top
				return c.loadDescriptor(image, top, architecture, 0)
			})
		}
	}
	for _, entry := range entries {
		for _, name := range entry.RepoTags {
			add(name, func(image *savedImage) error { return c.loadEntry(image, entry) })
		}
	}
	if len(images) == 0 && len(tops)+len(entries) > 0 {
		return nil, ErrNoNames
	}
	return images, nil
}

// readFile returns the zero value for a file that the archive does not have.
func readFile[T any](c *contents, name string) (value T, err error) {
	if !c.has(name) {
		return value, nil
	}
	file, err := c.atPath(name)
	if err == nil {
		value, err = readJSON[T](c, file)
	}
	if err != nil {
		return value, fmt.Errorf("%s: %w", name, err)
	}
	return value, nil
}

// indexEntries returns the entries of index.json, under the names that a registry would give them.
func (c *contents) indexEntries() ([]ocispec.Descriptor, error) {
	index, err := readFile[ocispec.Index](c, ocispec.ImageIndexFile)
	return oci.WithRegistryNames(index.Manifests), err
}

// preferring moves the manifests for architecture to the front, and drops attestations.
func preferring(architecture string, manifests []ocispec.Descriptor) []ocispec.Descriptor {
	var matching, others []ocispec.Descriptor
	for _, manifest := range manifests {
		switch platform := manifest.Platform; {
		case platform == nil || platform.OS == "linux" && platform.Architecture == architecture:
			matching = append(matching, manifest)
		case !oci.IsAttestation(manifest):
			others = append(others, manifest)
		}
	}
	return append(matching, others...)
}

func (c *contents) loadDescriptor(image *savedImage, descriptor ocispec.Descriptor, architecture string, depth int) error {
	file, err := c.withDigest(descriptor.Digest)
	if err != nil {
		return err
	}
	image.documents = slices.Insert(image.documents, 0, document{file, cmp.Or(descriptor.MediaType, ocispec.MediaTypeImageManifest)})
	if !types.MediaType(descriptor.MediaType).IsIndex() {
		return c.loadManifest(image, file)
	}
	if depth == oci.MaxIndexDepth {
		return errTooDeep
	}
	index, err := readJSON[ocispec.Index](c, file)
	if err != nil {
		return fmt.Errorf("its index: %w", err)
	}
	for _, child := range preferring(architecture, index.Manifests) {
		if c.has(layoutPath(child.Digest)) && !c.isArtifact(child) {
			return c.loadDescriptor(image, child, architecture, depth+1)
		}
	}
	if len(index.Manifests) == 0 || slices.ContainsFunc(preferring(architecture, index.Manifests), c.isArtifact) {
		return errNotImage
	}
	return errors.New("the archive holds none of its platforms")
}

// isArtifact reports whether the archive holds a manifest, and it is not that of an image.
func (c *contents) isArtifact(descriptor ocispec.Descriptor) bool {
	file := c.byDigest[descriptor.Digest]
	if file == nil {
		return false
	}
	manifest, err := c.readManifest(file)
	return err == nil && !manifest.IsIndex() && !manifest.IsImage()
}

func (c *contents) loadManifest(image *savedImage, file *member) (err error) {
	if image.manifest, err = c.readManifest(file); err != nil {
		return fmt.Errorf("its manifest: %w", err)
	}
	if !image.manifest.IsImage() {
		return errNotImage
	}
	if image.config, err = c.withDigest(image.manifest.Config.Digest); err != nil {
		return err
	}
	for _, descriptor := range image.manifest.Layers {
		layer, err := c.withDigest(descriptor.Digest)
		if err != nil {
			return err
		}
		image.layers = append(image.layers, layer)
	}
	return nil
}

func (c *contents) loadEntry(image *savedImage, entry tarball.Descriptor) (err error) {
	if image.config, err = c.atPath(entry.Config); err != nil {
		return err
	}
	for _, name := range entry.Layers {
		layer, err := c.atPath(name)
		if err != nil {
			return err
		}
		image.layers = append(image.layers, layer)
	}
	return nil
}

// imageConfig is the part of a config that is needed. Only that is parsed, so that an odd
// value elsewhere, such as a date, does not make the image unusable.
type imageConfig struct {
	ocispec.Platform
	RootFS ocispec.RootFS `json:"rootfs"`
}

// describe reads the image's config and checks the layers against it.
func (c *contents) describe(image *savedImage) error {
	config, err := readJSON[imageConfig](c, image.config)
	if err != nil {
		return fmt.Errorf("its config: %w", err)
	}
	image.platform, image.diffIDs = config.Platform, config.RootFS.DiffIDs
	if len(image.diffIDs) != len(image.layers) {
		return fmt.Errorf("its config names %d layers and the archive has %d", len(image.diffIDs), len(image.layers))
	}
	for i, layer := range image.layers {
		if !layer.compressed() && layer.digest != image.diffIDs[i] {
			return fmt.Errorf("layer %s is damaged: its digest is %s", image.diffIDs[i], layer.digest)
		}
	}
	return nil
}
