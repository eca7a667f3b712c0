package preload

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/harvester-upgrade-repo/upgrade-repo/metadata"
	"github.com/harvester-upgrade-repo/upgrade-repo/repo/api"
)

// ErrNetInstall refuses a net-install ISO, which has no images to upgrade a cluster with.
var ErrNetInstall = errors.New("this is a net-install ISO, which holds none of the release's images; use the full ISO")

// ErrEmptyList refuses a release with an empty image list, whose images would all look obsolete.
var ErrEmptyList = errors.New("the image list is empty, so the release's images are not known; check the ISO with 'isotool verify'")

// CurrentImages is the sorted union of a release's image lists. It fails with
// ErrNetInstall or ErrEmptyList where that union is not the whole release.
func CurrentImages(release api.Release) ([]string, error) {
	if release.Kind == api.KindNetInstall {
		return nil, ErrNetInstall
	}
	if len(release.Archives) == 0 {
		return nil, ErrEmptyList
	}
	var names []string
	for _, archive := range release.Archives {
		if len(archive.Images) == 0 {
			return nil, fmt.Errorf("%s: %w", archive.List, ErrEmptyList)
		}
		names = append(names, archive.Images...)
	}
	return sortedUnique(names), nil
}

// Cluster is what CheckEligibility needs to know of the cluster to be upgraded.
type Cluster struct {
	Version string
	// Architecture is compared only when it is set.
	Architecture string
	// AllowDev lets a development build upgrade to a release.
	AllowDev bool
}

// CheckEligibility says whether a cluster may upgrade with an ISO, and by which rule.
func CheckEligibility(release api.Release, cluster Cluster) api.Eligibility {
	answer := api.Eligibility{
		From: cluster.Version, To: release.Version(), MinUpgradableVersion: release.Release["minUpgradableVersion"],
		Kind: release.Kind, Architecture: release.Architecture,
	}
	if release.Kind == api.KindNetInstall {
		answer.Rule, answer.Reason = api.RuleNetInstall, ErrNetInstall.Error()
		return answer
	}
	if err := CheckArchitecture(release, cluster.Architecture); err != nil {
		answer.Rule, answer.Reason = api.RuleArchitecture, err.Error()
		return answer
	}
	verdict := metadata.CheckEligibility(metadata.Upgrade{
		Current: answer.From, Target: answer.To, Minimum: answer.MinUpgradableVersion, AllowDevCurrent: cluster.AllowDev,
	})
	answer.Eligible, answer.Rule, answer.Reason = verdict.Eligible, string(verdict.Rule), verdict.Reason
	return answer
}

// CheckArchitecture fails when a release is known to be for another architecture. It takes
// Go's names and those of `uname -m`.
func CheckArchitecture(release api.Release, architecture string) error {
	architecture = strings.NewReplacer("x86_64", "amd64", "aarch64", "arm64").Replace(strings.ToLower(architecture))
	if architecture == "" || release.Architecture == "" || architecture == release.Architecture {
		return nil
	}
	return fmt.Errorf("the ISO is for %s, not %s; use the %[2]s ISO", release.Architecture, architecture)
}

// Wanted is what a release wants in a node's containerd.
type Wanted struct {
	Images []api.Image
	// Unavailable holds the images that the repo lists and cannot serve.
	Unavailable []api.UnavailableImage
	// rke2 names the images that RKE2 imports again from a staged archive.
	rke2 set[string]
}

// WantedImages picks a node's images from a repo's catalog. It leaves out those that are
// only in the agent group, which Rancher reads from the archive, and a mirror's extras.
func WantedImages(release api.Release, catalog api.Images) (Wanted, error) {
	if _, err := CurrentImages(release); err != nil {
		return Wanted{}, err
	}
	wanted := Wanted{rke2: set[string]{}}
	listed, archives := set[string]{}, set[string]{}
	for _, archive := range release.Archives {
		if archive.Group == metadata.GroupAgent {
			continue
		}
		archives.add(archive.Path)
		for _, name := range archive.Images {
			listed.add(name)
			if archive.Group == metadata.GroupRKE2 {
				wanted.rke2.add(name)
			}
		}
	}
	for _, image := range catalog.Images {
		if listed[image.Name] || archives[image.Archive] {
			wanted.Images = append(wanted.Images, image)
			delete(listed, image.Name)
		}
	}
	for name := range listed {
		unavailable := api.UnavailableImage{Name: name, Reason: "it is in none of the archives"}
		if i := slices.IndexFunc(catalog.Unavailable, func(u api.UnavailableImage) bool { return u.Name == name }); i >= 0 {
			unavailable = catalog.Unavailable[i]
		}
		wanted.Unavailable = append(wanted.Unavailable, unavailable)
	}
	slices.SortFunc(wanted.Unavailable, func(a, b api.UnavailableImage) int { return strings.Compare(a.Name, b.Name) })
	return wanted, nil
}

// Err reports the unavailable images, if there are any.
func (w Wanted) Err() error {
	if len(w.Unavailable) == 0 {
		return nil
	}
	first := w.Unavailable[0]
	return fmt.Errorf("the repo cannot serve %d of the release's images, such as %s: %s; check the ISO with 'isotool verify'",
		len(w.Unavailable), first.Name, first.Reason)
}
