package push

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/google/go-containerregistry/pkg/name"

	"github.com/harvester-upgrade-repo/upgrade-repo/repo"
)

// Plan says where each image goes.
type Plan struct {
	Images []Image `json:"images"`
	// Projects are the first path elements, which Harbor wants created beforehand.
	Projects []string `json:"projects"`
	// WithoutProject lists the destinations with a path of one element, which Harbor refuses.
	WithoutProject []string `json:"withoutProject"`
	// Origins are the hosts that the images are named after, and so need a mirror entry.
	Origins []string `json:"origins"`

	target Target
}

// Image is one image of a Plan.
type Image struct {
	Name        string `json:"name"`
	Destination string `json:"destination"`
	// Digest is the manifest's digest. It is set once the registry has been seen to hold the whole image.
	Digest string `json:"digest,omitempty"`
	// Replaced is the digest of the other manifest that the tag led to before, if there was one.
	Replaced string `json:"replaced,omitempty"`
	// SourceDigest is set if the source has a digest to keep for the name, and the tag has another.
	SourceDigest string `json:"sourceDigest,omitempty"`
	// KeptPlatforms lists the other platforms that the tag served, and now serves beside this image,
	// with commas between them. It is no slice, because programs compare Images.
	KeptPlatforms string `json:"keptPlatforms,omitempty"`
	// Unchanged is true if the tag was left with a manifest or index that this run did not write.
	Unchanged bool `json:"unchanged,omitempty"`
	// Unchecked is the registry's refusal to show the image afterwards. Digest is then empty.
	Unchecked string `json:"unchecked,omitempty"`
	// Error says why the source could not supply the image.
	Error string `json:"error,omitempty"`

	reference name.Reference
}

// NewPlan places the images with these full names, without asking the registry. It needs an
// index only to refuse two different images that would land on one name.
func NewPlan(ctx context.Context, catalog *repo.Catalog, names []string, target Target) (Plan, error) {
	plan := Plan{Images: []Image{}, Projects: []string{}, WithoutProject: []string{}, Origins: []string{}, target: target}
	taken := map[string]string{}
	for _, image := range names {
		ref, err := target.reference(image)
		if err != nil {
			return Plan{}, err
		}
		if other, found := taken[ref.Name()]; found {
			first, firstErr := identity(ctx, catalog, other)
			second, secondErr := identity(ctx, catalog, image)
			if err := errors.Join(firstErr, secondErr); err != nil {
				return Plan{}, err
			}
			if first != second {
				return Plan{}, fmt.Errorf("%s and %s differ and would both be %s; push them under different prefixes", other, image, ref.Name())
			}
		}
		taken[ref.Name()] = image
		plan.Images = append(plan.Images, Image{Name: image, Destination: ref.Name(), reference: ref})
		if project, _, found := strings.Cut(ref.Context().RepositoryStr(), "/"); found {
			plan.Projects = withSorted(plan.Projects, project)
		} else {
			plan.WithoutProject = withSorted(plan.WithoutProject, ref.Name())
		}
		origin, _, _ := strings.Cut(image, "/")
		plan.Origins = withSorted(plan.Origins, origin)
	}
	return plan, nil
}

func withSorted(set []string, item string) []string {
	at, found := slices.BinarySearch(set, item)
	if found {
		return set
	}
	return slices.Insert(set, at, item)
}
