package preload

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/harvester-upgrade-repo/upgrade-repo/metadata"
	"github.com/harvester-upgrade-repo/upgrade-repo/preload/internal/set"
	"github.com/harvester-upgrade-repo/upgrade-repo/repo/api"
)

// ErrNetInstall refuses a net-install ISO, which has no images to upgrade a cluster with.
var ErrNetInstall = errors.New("this is a net-install ISO, which holds none of the release's images; use the full ISO")

// ErrEmptyList refuses a release with an empty image list, whose images would all look obsolete.
var ErrEmptyList = errors.New("the image list is empty, so the release's images are not known; the ISO may be damaged")

// ErrIncompleteRelease reports a repo that lists an image or an archive and cannot serve it.
var ErrIncompleteRelease = errors.New("the release is incomplete")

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
	return set.SortedUnique(names), nil
}

// Wanted is the images that a node must hold for a release.
type Wanted struct {
	Images []api.Image
	// Unavailable holds the images that the repo lists and cannot serve.
	Unavailable []api.UnavailableImage
	// rke2 names the images that RKE2 imports again from a staged archive.
	rke2 set.Set[string]
}

// WantedImages picks a node's images from a repo's catalog. It leaves out those that are
// only in the agent group, which Rancher reads from the archive, and a mirror's extras.
func WantedImages(release api.Release, catalog api.Images) (Wanted, error) {
	if _, err := CurrentImages(release); err != nil {
		return Wanted{}, err
	}
	wanted := Wanted{rke2: set.Set[string]{}}
	listed, archives := set.Set[string]{}, set.Set[string]{}
	for _, archive := range release.Archives {
		if archive.Group == metadata.GroupAgent {
			continue
		}
		archives.Add(archive.Path)
		for _, name := range archive.Images {
			listed.Add(name)
			if archive.Group == metadata.GroupRKE2 {
				wanted.rke2.Add(name)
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

// Err returns an ErrIncompleteRelease if any image is unavailable.
func (w Wanted) Err() error {
	if len(w.Unavailable) == 0 {
		return nil
	}
	first := w.Unavailable[0]
	return fmt.Errorf("%w: the repo cannot serve %d of the release's images, such as %s: %s",
		ErrIncompleteRelease, len(w.Unavailable), first.Name, first.Reason)
}
