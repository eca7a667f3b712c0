package catalog

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/harvester-upgrade-repo/upgrade-repo/metadata"
	"github.com/harvester-upgrade-repo/upgrade-repo/repo/internal/oci"
)

// carrier adds to a catalog, byte for byte, all that an archive holds besides the images for one
// architecture: other platforms, artifacts, and whatever refers to any of them.
type carrier struct {
	*contents
	catalog *Catalog
	visited map[digest.Digest]*carried
	// namesOf gives the names that lead to each manifest, directly or through indexes.
	namesOf map[digest.Digest][]string
	// subjects gives the manifest that a name is attached to.
	subjects map[string]digest.Digest
}

// carried is a manifest or an index that is served with all its blobs, unless it has a fault.
type carried struct {
	descriptor ocispec.Descriptor
	manifest   oci.Manifest
	fault      error
}

// carryAll follows the entries of index.json. The catalog already has the images.
func (c *contents) carryAll(catalog *Catalog, saved []savedImage) {
	carrier := &carrier{c, catalog, map[digest.Digest]*carried{}, map[digest.Digest][]string{}, map[string]digest.Digest{}}
	for _, image := range saved {
		if image.entry.Digest != "" && (image.fault == nil || errors.Is(image.fault, errNotImage)) {
			carrier.addName(image.name, image.entry)
		}
	}
	carrier.addUnnamedReferrers()
	carrier.attach()
	for _, image := range saved {
		if _, whole := catalog.Images[image.name]; whole && image.entry.Digest != "" && carrier.mustKeepDigest(image) {
			catalog.Verbatim[image.name] = carrier.visited[image.entry.Digest].descriptor
		}
	}
}

func (c *carrier) addName(name string, entry ocispec.Descriptor) {
	top := c.carry(entry, 0)
	if _, isImage := c.catalog.Images[name]; !isImage {
		if top.fault != nil {
			c.catalog.Faults[name] = top.fault.Error()
			return
		}
		c.catalog.Verbatim[name] = top.descriptor
	}
	repository, tag := metadata.SplitName(name)
	if top.manifest.Subject != nil {
		c.subjects[name] = top.manifest.Subject.Digest
	} else if subject := oci.SubjectOfTag(tag); subject != "" {
		c.subjects[name] = subject
	}
	var reach func(digest.Digest)
	reach = func(manifest digest.Digest) {
		found := c.visited[manifest]
		switch {
		case found == nil, errors.Is(found.fault, errAbsent), slices.Contains(c.namesOf[manifest], name):
			// An archive may leave platforms out, and containerd keeps their manifests all the same.
		case found.fault != nil:
			c.catalog.Faults[repository+"@"+manifest.String()] = found.fault.Error()
		default:
			c.namesOf[manifest] = append(c.namesOf[manifest], name)
			for _, child := range found.manifest.Manifests {
				reach(child.Digest)
			}
		}
	}
	reach(entry.Digest)
}

func (c *carrier) carry(descriptor ocispec.Descriptor, depth int) *carried {
	found := c.visited[descriptor.Digest]
	if found == nil {
		found = &carried{}
		c.visited[descriptor.Digest] = found
		found.fault = c.publish(found, descriptor, depth)
	}
	return found
}

func (c *carrier) publish(found *carried, descriptor ocispec.Descriptor, depth int) error {
	file, err := c.withDigest(descriptor.Digest)
	if err != nil {
		return err
	}
	if found.manifest, err = c.readManifest(file); err != nil {
		return fmt.Errorf("its manifest: %w", err)
	}
	manifest := found.manifest
	if manifest.IsIndex() && depth == oci.MaxIndexDepth {
		return errTooDeep
	}
	for _, child := range manifest.Manifests {
		c.carry(child, depth+1)
	}
	var blobs []*member
	for _, blob := range manifest.Blobs() {
		stored, err := c.withDigest(blob.Digest)
		if err != nil {
			return err
		}
		blobs = append(blobs, stored)
	}
	for _, blob := range blobs {
		c.catalog.addOriginal(blob)
	}
	found.descriptor = c.catalog.addManifest(file.blob, cmp.Or(descriptor.MediaType, manifest.Type()))
	if !manifest.IsImage() || manifest.Subject != nil {
		found.descriptor.ArtifactType = manifest.Kind()
	}
	if manifest.Subject != nil {
		referrer := found.descriptor
		referrer.Annotations = manifest.Annotations
		c.catalog.Referrers[manifest.Subject.Digest] = append(c.catalog.Referrers[manifest.Subject.Digest], referrer)
	}
	return nil
}

// addUnnamedReferrers names each by its digest, in the repositories of its subject. oras and
// containerd save referrers without a name, and a referrer may have referrers of its own.
func (c *carrier) addUnnamedReferrers() {
	bySubject := map[digest.Digest][]ocispec.Descriptor{}
	entries, _ := c.indexEntries() // savedImages has reported any fault.
	for _, entry := range entries {
		if file := c.byDigest[entry.Digest]; file != nil && oci.NameOf(entry) == "" {
			if manifest, err := c.readManifest(file); err == nil && manifest.Subject != nil {
				bySubject[manifest.Subject.Digest] = append(bySubject[manifest.Subject.Digest], entry)
			}
		}
	}
	for queue := slices.Sorted(maps.Keys(c.namesOf)); len(queue) > 0; queue = queue[1:] {
		for _, referrer := range bySubject[queue[0]] {
			for _, name := range c.namesOf[queue[0]] {
				repository, _ := metadata.SplitName(name)
				if own := repository + "@" + referrer.Digest.String(); c.subjects[own] == "" && c.catalog.Faults[own] == "" {
					c.addName(own, referrer)
					queue = append(queue, referrer.Digest)
				}
			}
		}
	}
}

// attach records for each name the names in its repository that sign or describe it.
func (c *carrier) attach() {
	for _, attached := range slices.Sorted(maps.Keys(c.subjects)) {
		repository, _ := metadata.SplitName(attached)
		for _, name := range c.namesOf[c.subjects[attached]] {
			if other, _ := metadata.SplitName(name); other == repository {
				c.catalog.Attached[name] = append(c.catalog.Attached[name], attached)
			}
		}
	}
}

// mustKeepDigest reports whether something would be lost if an image's name led to a manifest
// for one architecture: a whole index, another platform, a signature, or a digest that was promised.
func (c *carrier) mustKeepDigest(image savedImage) bool {
	top := c.visited[image.entry.Digest]
	if top.fault != nil {
		return false
	}
	platforms, whole := 0, top.manifest.IsIndex()
	for _, child := range top.manifest.Manifests {
		if c.visited[child.Digest].fault != nil {
			whole = false
		} else if !oci.IsAttestation(child) {
			platforms++
		}
	}
	signed := len(c.catalog.Attached[image.name]) > 0 || c.subjects[image.name] != ""
	return whole || platforms > 1 || signed || strings.Contains(image.name, "@") || image.entry.Annotations[oci.PulledAnnotation] != ""
}
