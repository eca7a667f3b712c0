package compare

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"

	"github.com/harvester-upgrade-repo/upgrade-repo/internal/extras"
	"github.com/harvester-upgrade-repo/upgrade-repo/metadata"
	"github.com/harvester-upgrade-repo/upgrade-repo/preload"
	"github.com/harvester-upgrade-repo/upgrade-repo/repo"
	"github.com/harvester-upgrade-repo/upgrade-repo/repo/api"
)

// CheckRequest says what to check a release against.
type CheckRequest struct {
	// Cluster, if set, asks whether that cluster may upgrade to the release.
	Cluster *preload.Cluster
	// Workloads, if not nil, asks which of these images the release lacks. With Cluster, the images
	// of the cluster's own release do not count, since the upgrade replaces them.
	Workloads []preload.WorkloadImage
	// Extras are image archives, OCI layouts or directories of those, whose images count as present.
	Extras []string
}

// CheckResult has the parts that were asked for.
type CheckResult struct {
	*api.Eligibility
	// WorkloadImages counts the images that the workloads name.
	WorkloadImages *int                    `json:"workloadImages,omitempty"`
	Missing        []preload.WorkloadImage `json:"missing,omitzero"`
	// Replaced names the workloads' images that belong to the cluster's own release.
	Replaced []string `json:"replaced,omitempty"`
	// FromNotListed reports that the release has no image list for the cluster's version, so
	// that Missing includes the images of the cluster's own release.
	FromNotListed bool `json:"-"`
}

// Check tells whether a cluster may upgrade to the release at a location, and which images its
// workloads would lack. A "no" is in the result. An error means that there is no answer.
func Check(ctx context.Context, location string, request CheckRequest, options Options) (CheckResult, error) {
	source, err := open(ctx, location, options)
	if err != nil {
		return CheckResult{}, err
	}
	defer source.close()
	if !source.isRelease() {
		return CheckResult{}, fmt.Errorf("%s: not an ISO; give a Harvester ISO, its directory or a repo's URL", source.name)
	}
	var result CheckResult
	if request.Cluster != nil {
		result.Eligibility = new(preload.CheckEligibility(source.release, *request.Cluster))
	}
	if request.Workloads == nil {
		return result, nil
	}
	available, err := source.pullNames(ctx, request.Extras, options)
	if err != nil {
		return CheckResult{}, err
	}
	result.WorkloadImages, result.Missing = new(len(request.Workloads)), preload.MissingImages(request.Workloads, available)
	if request.Cluster == nil {
		return result, nil
	}
	running, listed, err := source.namesIfListed(ctx, request.Cluster.Version)
	if err != nil {
		return CheckResult{}, fmt.Errorf("reading the image list of %s: %w", request.Cluster.Version, err)
	}
	for _, image := range result.Missing {
		if slices.Contains(running, image.Name) {
			result.Replaced = append(result.Replaced, image.Name)
		}
	}
	result.Missing, result.FromNotListed = preload.MissingImages(result.Missing, result.Replaced), !listed
	return result, nil
}

// pullNames returns the names that can be pulled from a mirror of the source and the extras.
func (s *source) pullNames(ctx context.Context, extraPaths []string, options Options) ([]string, error) {
	var names []string
	for _, archive := range s.release.Archives {
		names = append(names, archive.Images...)
	}
	if s.remote != nil {
		served, err := s.remote.Images(ctx)
		if err != nil {
			return nil, err
		}
		names = append(names, preload.PullNames(served.Images)...)
	}
	indexer := options.newIndexer()
	defer indexer.Close()
	opened, err := extras.Open(indexer, extraPaths, s.release.Architecture)
	if err != nil {
		return nil, err
	}
	for _, catalog := range opened.Catalogs {
		if err := options.index(ctx, catalog); err != nil {
			return nil, err
		}
		names = append(names, preload.PullNames(catalog.Images().Images)...)
	}
	return names, nil
}

// namesIfListed returns the image names of an earlier version. It reports "not listed" only when
// the release itself shows that, and returns every failure to read the list as an error.
func (s *source) namesIfListed(ctx context.Context, version string) (names []string, listed bool, err error) {
	_, err = preload.CurrentImages(s.release)
	if errors.Is(err, preload.ErrNetInstall) || errors.Is(err, preload.ErrEmptyList) {
		return nil, false, nil
	}
	images, err := s.previousImages(ctx, version)
	if errors.Is(err, metadata.ErrVersionNotListed) || s.repoLacksVersion(version, err) {
		return nil, false, nil
	}
	return images.Names, err == nil, err
}

// repoLacksVersion reports a repo's refusal of a version. A proxy can send the same status codes,
// so they are believed only for a version that the release does not claim to list.
func (s *source) repoLacksVersion(version string, err error) bool {
	status, ok := errors.AsType[*repo.StatusError](err)
	refused := ok && (status.Code == http.StatusNotFound || status.Code == http.StatusBadRequest)
	return refused && !slices.ContainsFunc(s.release.UpgradeFrom, func(listed string) bool { return metadata.SameVersion(listed, version) })
}
