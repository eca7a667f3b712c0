package upgradepath

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/harvester-upgrade-repo/upgrade-repo/metadata"
	"github.com/harvester-upgrade-repo/upgrade-repo/preload"
	"github.com/harvester-upgrade-repo/upgrade-repo/repo/api"
)

// Release is a release in a folder or on a mirror.
type Release struct {
	// Source says where it is.
	Source string
	Info   api.Release
	// Fault, if set, says why it cannot be used. Info then needs only the version, kind and architecture.
	Fault error
	// Catalog is nil if the archives have not been indexed. NotIndexed may say why they will not be.
	Catalog    *api.Images
	NotIndexed error
}

// NewestFirst is the order in which a mirror serves releases. Net-install ISOs come last, since no
// cluster can upgrade from one.
func NewestFirst(a, b api.Release) int {
	return cmp.Or(
		cmp.Compare(a.Kind, b.Kind), // "full" sorts before "net-install".
		metadata.CompareVersions(b.Version(), a.Version()),
		cmp.Compare(a.Architecture, b.Architecture),
	)
}

// fits reports whether the release is a full one that a cluster of the architecture could install.
func (r *Release) fits(architecture string) bool {
	return r.Info.Kind == api.KindFull && preload.CheckArchitecture(r.Info, architecture) == nil
}

// fault returns what is known to be wrong with a full release. Only an index finds damage inside an archive.
func (r *Release) fault() error {
	if r.Fault != nil {
		return r.Fault
	}
	if _, err := preload.CurrentImages(r.Info); err != nil {
		return err
	}
	for _, archive := range r.Info.Archives {
		if archive.Size == 0 {
			return fmt.Errorf("the archive %s is missing or empty", archive.Path)
		}
	}
	if r.Catalog != nil {
		for _, image := range r.Catalog.Unavailable {
			if !image.Pending && slices.ContainsFunc(r.Info.Archives, func(own api.Archive) bool { return own.Path == image.Archive }) {
				return fmt.Errorf("%s cannot be read: %s", image.Name, image.Reason)
			}
		}
	}
	return nil
}

// shelf is the releases that a cluster could install, with at most one for each version.
type shelf []*Release

// newShelf takes releases in the order of NewestFirst. It also returns why it left out the others.
func newShelf(releases []Release, architecture string) (shelf, map[*Release]string) {
	var s shelf
	leftOut := map[*Release]string{}
	hasNumbered := slices.ContainsFunc(releases, func(r Release) bool { return r.fits(architecture) && !metadata.IsDevVersion(r.Info.Version()) })
	for i := range releases {
		r := &releases[i]
		switch twin := s.find(r.Info.Version()); {
		case r.Info.Kind == api.KindNetInstall:
			leftOut[r] = fmt.Sprintf("it is the net-install ISO of %s, which holds none of the release's images", r.Info.Version())
		case preload.CheckArchitecture(r.Info, architecture) != nil:
			leftOut[r] = fmt.Sprintf("it is %s for %s, and this way is for %s", r.Info.Version(), r.Info.Architecture, architecture)
		case hasNumbered && metadata.IsDevVersion(r.Info.Version()):
			leftOut[r] = fmt.Sprintf("it is the development build %s, whose place among the releases is not known", r.Info.Version())
		case twin == nil:
			s = append(s, r)
		case twin.fault() != nil && r.fault() == nil:
			leftOut[twin], s[slices.Index(s, twin)] = twin.fault().Error(), r
		default:
			leftOut[r] = "it is the same release as " + twin.Source
		}
	}
	return s, leftOut
}

// find returns nil if the version is not on the shelf.
func (s shelf) find(version string) *Release {
	if i := slices.IndexFunc(s, func(r *Release) bool { return metadata.SameVersion(r.Info.Version(), version) }); i >= 0 {
		return s[i]
	}
	return nil
}
