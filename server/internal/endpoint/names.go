package endpoint

import (
	"cmp"
	"fmt"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/harvester-upgrade-repo/upgrade-repo/internal/splitfile"
	"github.com/harvester-upgrade-repo/upgrade-repo/repo"
	"github.com/harvester-upgrade-repo/upgrade-repo/repo/api"
)

const releasesPrefix = "/releases/"

// baseName names a release by its version, and adds the kind of a net-install ISO.
func baseName(release *repo.Release) string {
	name := urlSafe(release.Version())
	if kind := release.Info().Kind; kind == api.KindNetInstall {
		name += "-" + string(kind)
	}
	return name
}

// uniqueName adds the architecture to a name that an earlier endpoint has taken.
func uniqueName(release *repo.Release, earlier []*Endpoint) string {
	name := baseName(release)
	if slices.ContainsFunc(earlier, func(other *Endpoint) bool { return other.Name == name }) {
		name += "-" + urlSafe(release.Info().Architecture)
	}
	return name
}

// Conflict returns an error if two sources hold the same release, so that only one can be served.
func Conflict(a, b *repo.Release) error {
	if baseName(a) != baseName(b) || a.Info().Architecture != b.Info().Architecture {
		return nil
	}
	return fmt.Errorf("%s and %s are both Harvester %s; serve only one of them", a.Source().Name(), b.Source().Name(), b.Version())
}

// isoName keeps the source's own file name if that ends in .iso. A device gets a name like those
// of Harvester's downloads, and a directory gets none.
func isoName(release *repo.Release) string {
	source, info := release.Source(), release.Info()
	if source.IsDir() {
		return ""
	}
	whole, _ := splitfile.ISOName(source.Name())
	if own := path.Base(filepath.ToSlash(whole)); strings.HasSuffix(own, ".iso") {
		return urlSafe(own)
	}
	return urlSafe("harvester-"+info.Version()+"-"+cmp.Or(info.Architecture, string(info.Kind))) + ".iso"
}

// urlSafe replaces each character that could have a meaning in a URL or a route pattern.
func urlSafe(text string) string {
	return strings.Map(func(r rune) rune {
		if r >= '0' && r <= '9' || r >= 'a' && r <= 'z' || r >= 'A' && r <= 'Z' || strings.ContainsRune(".+-", r) {
			return r
		}
		return '_'
	}, text)
}
