package pull

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/harvester-upgrade-repo/upgrade-repo/metadata"
	"github.com/harvester-upgrade-repo/upgrade-repo/repo/internal/oci"
)

// maxManifests bounds the manifests of one index, and the things attached to one name. Real
// images have a few dozen.
const maxManifests = 1000

// plan is all that one name brings.
type plan struct {
	repository *repository
	layout     *layout
	// trees holds the name's own tree, and then one for each thing that is attached to it.
	trees            []*tree
	missingPlatforms []string
	referrersErr     error
}

// tree is a manifest or an index with what lies below it.
type tree struct {
	name string
	root ocispec.Descriptor
	// manifests have their bytes in Data. Each comes after those that it lists.
	manifests, blobs []ocispec.Descriptor
	// subjects are the manifests that something could be attached to.
	subjects  []digest.Digest
	platforms []string
	err       error
}

func (t *tree) size() (size int64) {
	for _, part := range slices.Concat(t.manifests, t.blobs) {
		size += part.Size
	}
	return size
}

// newPlan reads the manifests of a name. A failure is in the first tree's err.
func newPlan(ctx context.Context, from *registries, into *layout, name string, opts Options) *plan {
	repositoryName, _ := metadata.SplitName(name)
	repository, err := from.open(ctx, repositoryName)
	if err != nil {
		return &plan{trees: []*tree{{name: name, err: err}}}
	}
	p := &plan{repository: repository, layout: into}
	top := p.read(ctx, name, opts.Platforms)
	p.trees = []*tree{top}
	if top.err == nil {
		p.missingPlatforms = missingPlatforms(opts.Platforms, top.platforms)
	}
	if top.err == nil && !opts.SkipReferrers {
		if err := p.addAttached(ctx); err != nil {
			p.referrersErr = fmt.Errorf("%w: %w", ErrReferrers, err)
		}
	}
	return p
}

// addAttached also looks at the trees that it adds, since an SBOM may have a signature of its own.
func (p *plan) addAttached(ctx context.Context) error {
	known := map[string]bool{p.trees[0].name: true}
	for next := 0; next < len(p.trees); next++ {
		subjects := p.trees[next].subjects
		found, errs := make([][]string, len(subjects)), make([]error, len(subjects))
		forEach(subjects, p.repository.Jobs, func(i int) { found[i], errs[i] = p.repository.attachedTo(ctx, subjects[i]) })
		for _, name := range slices.Concat(found...) {
			if known[name] {
				continue
			}
			if known[name] = true; len(known) > maxManifests {
				return fmt.Errorf("it has more than %d referrers", maxManifests)
			}
			// A list of referrers that clients keep may still name one that was deleted.
			if attached := p.read(ctx, name, nil); statusOf(attached.err) != http.StatusNotFound {
				p.trees = append(p.trees, attached)
			}
		}
		if err := cmp.Or(errs...); err != nil {
			return err
		}
	}
	return nil
}

func (p *plan) read(ctx context.Context, name string, wanted []ocispec.Platform) *tree {
	_, reference := metadata.SplitName(name)
	t := p.readManifest(ctx, reference, wanted, 0)
	t.name = name
	return t
}

func (p *plan) readManifest(ctx context.Context, reference string, wanted []ocispec.Platform, depth int) *tree {
	if strings.Contains(reference, ":") {
		if err := requireSHA256(digest.Digest(reference)); err != nil {
			return &tree{err: err}
		}
	}
	text, err := p.document(ctx, "manifests", reference)
	if err != nil {
		return &tree{err: err}
	}
	manifest, err := oci.ParseManifest(text)
	if err != nil {
		return &tree{err: fmt.Errorf("its manifest cannot be read: %w; check that %s is a registry", err, p.repository.host)}
	}
	t := &tree{root: ocispec.Descriptor{MediaType: manifest.Type(), Digest: digest.FromBytes(text), Size: int64(len(text))}, blobs: manifest.Blobs()}
	for _, blob := range t.blobs {
		t.err = cmp.Or(t.err, requireSHA256(blob.Digest))
	}
	switch {
	case t.err != nil:
	case manifest.IsIndex():
		t.err = p.readChildren(ctx, t, manifest.Manifests, wanted, depth)
	case manifest.IsImage() && depth == 0:
		t.err = p.readPlatform(ctx, t, manifest.Config, wanted)
	}
	stored := t.root
	stored.Data = text
	t.manifests, t.subjects = append(t.manifests, stored), append(t.subjects, t.root.Digest)
	return t
}

func (p *plan) readChildren(ctx context.Context, t *tree, children []ocispec.Descriptor, wanted []ocispec.Platform, depth int) error {
	if depth == oci.MaxIndexDepth || len(children) > maxManifests {
		return fmt.Errorf("its index lists more than %d manifests, or is nested more than %d deep", maxManifests, oci.MaxIndexDepth)
	}
	children, err := choose(children, wanted)
	if err != nil {
		return err
	}
	below := make([]*tree, len(children))
	forEach(children, p.repository.Jobs, func(i int) { below[i] = p.readManifest(ctx, children[i].Digest.String(), wanted, depth+1) })
	for i, child := range below {
		if statusOf(child.err) == http.StatusNotFound {
			return fmt.Errorf("%w: %s lacks %s", ErrIncomplete, p.repository.host, describe(children[i]))
		} else if child.err != nil {
			return child.err
		}
		t.manifests, t.blobs, t.platforms = append(t.manifests, child.manifests...), append(t.blobs, child.blobs...), append(t.platforms, child.platforms...)
		if oci.IsAttestation(children[i]) {
			continue
		}
		if t.subjects = append(t.subjects, child.subjects...); children[i].Platform != nil {
			t.platforms = append(t.platforms, describe(children[i]))
		}
	}
	return nil
}

// document takes from the layout what that has already, which spares a registry's rate limit.
func (p *plan) document(ctx context.Context, kind, reference string) ([]byte, error) {
	if text := p.layout.document(digest.Digest(reference)); text != nil {
		return text, nil
	}
	return p.repository.document(ctx, kind, reference)
}

func requireSHA256(blob digest.Digest) error {
	if blob.Algorithm() != digest.SHA256 {
		return fmt.Errorf("it uses a %s digest, and only sha256 can be served", blob.Algorithm())
	}
	return nil
}
