package compare

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"

	"github.com/harvester-upgrade-repo/upgrade-repo/metadata"
	"github.com/harvester-upgrade-repo/upgrade-repo/preload"
	"github.com/harvester-upgrade-repo/upgrade-repo/preload/workloads"
	"github.com/harvester-upgrade-repo/upgrade-repo/repo"
	"github.com/harvester-upgrade-repo/upgrade-repo/repo/api"
)

// CheckRequest says what to check a release against.
type CheckRequest struct {
	// Cluster, if set, asks whether that cluster may upgrade to the release.
	Cluster *preload.Cluster
	// Workloads, if not nil, asks which of their images a mirror of the release would lack. With
	// Cluster, the images that the upgrade replaces in Harvester's own workloads do not count.
	Workloads []workloads.Workload
	// Extras are image archives, OCI layouts or directories of those, whose images count as present.
	Extras []string
}

// CheckResult has the parts that were asked for.
type CheckResult struct {
	*api.Eligibility
	WorkloadsResult
}

// Check tells whether a cluster may upgrade to the release at a location, and which images its
// workloads would lack. A "no" is in the result. An error means that there is no answer.
func Check(ctx context.Context, location string, request CheckRequest, options Options) (CheckResult, error) {
	source, err := open(ctx, location, options)
	if notList, ok := errors.AsType[*listError](err); ok {
		return CheckResult{}, notAnISO(notList.name)
	} else if err != nil {
		return CheckResult{}, err
	}
	defer source.close()
	if !source.isRelease() {
		return CheckResult{}, notAnISO(source.name)
	}
	var result CheckResult
	if request.Cluster != nil {
		result.Eligibility = new(preload.CheckEligibility(source.release, *request.Cluster))
	}
	if request.Workloads != nil {
		if result.WorkloadsResult, err = source.checkWithExtras(ctx, request, options); err != nil {
			return result, err
		}
	}
	for _, archive := range source.release.Archives {
		if archive.Size == 0 && source.release.Kind == api.KindFull {
			result.Warnings = append(result.Warnings, archive.Path+" is missing or empty; get a new copy of the release")
		}
	}
	return result, nil
}

func notAnISO(name string) error {
	return fmt.Errorf("%s: not an ISO; give a Harvester ISO, its directory or a repo's URL", name)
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
