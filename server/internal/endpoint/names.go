package endpoint

import (
	"cmp"
	"fmt"
	"path"
	"path/filepath"
	"strings"

	"github.com/harvester-upgrade-repo/upgrade-repo/internal/splitfile"
	"github.com/harvester-upgrade-repo/upgrade-repo/repo"
	"github.com/harvester-upgrade-repo/upgrade-repo/repo/api"
)

const releasesPrefix = "/releases/"

// uniqueName names a release by its version. It adds the kind of a net-install ISO, and the
// architecture if an earlier endpoint has taken the name.
func uniqueName(release *repo.Release, earlier []*Endpoint) (string, error) {
	info := release.Info()
	name := urlSafe(release.Version())
	if info.Kind == api.KindNetInstall {
		name += "-" + string(info.Kind)
	}
	for _, other := range earlier {
		if other.Name != name {
			continue
		}
		if other.Release.Info().Architecture == info.Architecture {
			return "", fmt.Errorf("%s and %s are both Harvester %s; serve only one of them",
				other.Release.Source().Name(), release.Source().Name(), release.Version())
		}
		name += "-" + urlSafe(info.Architecture)
	}
	return name, nil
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
