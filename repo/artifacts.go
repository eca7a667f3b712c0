package repo

import (
	"context"
	"slices"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
)

// Verbatim returns the manifest or index of a full name that keeps the digest which it has in its
// archive. Every artifact does. So does an image in an extra that is signed, is named by its
// digest, has a whole index or several platforms, or was collected by pull. For any other image,
// ok is false. The errors are those of Image.
func (c *Catalog) Verbatim(ctx context.Context, name string) (manifest ocispec.Descriptor, ok bool, err error) {
	found, err := c.find(ctx, name)
	return found.verbatim, found.verbatim.Digest != "", err
}

// tagged returns the digest that a registry answers with for the entry's tag.
func (e entry) tagged(originalLayers bool) digest.Digest {
	switch {
	case e.verbatim.Digest != "":
		return e.verbatim.Digest
	case originalLayers:
		return e.image.OriginalManifest.Digest
	}
	return e.image.Manifest.Digest
}

// Referrers returns the manifests in a repository, given by its full name, that have subject as
// their subject. The subject itself need not be there. The errors are ErrIndexing and *ArchiveError.
func (c *Catalog) Referrers(ctx context.Context, repository string, subject digest.Digest) (referrers []ocispec.Descriptor, err error) {
	if err := c.awaitExtras(ctx); err != nil {
		return nil, err
	}
	c.lookUp(ctx, func() (waitFor []*archive) {
		referrers, err = []ocispec.Descriptor{}, nil
		for _, a := range c.holding(repository) {
			switch {
			case !a.settled():
				waitFor, err = append(waitFor, a), a.stillIndexing()
			case a.failure != nil:
				err = a.failure
			default:
				for _, referrer := range a.pack.Referrers[subject] {
					if !slices.ContainsFunc(referrers, func(known ocispec.Descriptor) bool { return known.Digest == referrer.Digest }) {
						referrers = append(referrers, referrer)
					}
				}
			}
		}
		return waitFor
	})
	return referrers, err
}

// withAttached returns the sorted names with all that the indexed extras attach to them, at any depth.
func (c *Catalog) withAttached(names []string) []string {
	c.indexer.mu.Lock()
	defer c.indexer.mu.Unlock()
	names = sortedSet(names)
	for count := 0; count < len(names); names = sortedSet(names) {
		count = len(names)
		for _, a := range c.filter(func(a *archive) bool { return a.Group == GroupExtra && a.pack != nil }) {
			for _, name := range names[:count] {
				names = append(names, a.pack.Attached[name]...)
			}
		}
	}
	return names
}
