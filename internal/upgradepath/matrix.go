package upgradepath

import (
	"fmt"
	"strings"

	"github.com/Masterminds/semver/v3"
)

// publishedMinimums maps each published release to the oldest version that may upgrade to it. It
// is needed only to name releases that are not at hand, since an ISO states its own minimum.
//
// The source is package/upgrade-matrix.yaml of harvester/harvester, at the tag v1.8.2. That
// lacks the later patch v1.7.2, which Harvester's guide to v1.7 names.
var publishedMinimums = map[string]string{
	"v1.0.1": "v1.0.0", "v1.0.2": "v1.0.1", "v1.0.3": "v1.0.2",
	"v1.1.0": "v1.0.3", "v1.1.1": "v1.0.3", "v1.1.2": "v1.1.0", "v1.1.3": "v1.1.1",
	"v1.2.0": "v1.1.2", "v1.2.1": "v1.1.2", "v1.2.2": "v1.2.1",
	"v1.3.0": "v1.2.2", "v1.3.1": "v1.2.2", "v1.3.2": "v1.3.1",
	"v1.4.0": "v1.3.2", "v1.4.1": "v1.4.0", "v1.4.2": "v1.4.1", "v1.4.3": "v1.4.1",
	"v1.5.0": "v1.4.2", "v1.5.1": "v1.4.2", "v1.5.2": "v1.4.2",
	"v1.6.0": "v1.5.0", "v1.6.1": "v1.5.0",
	"v1.7.0": "v1.6.0", "v1.7.1": "v1.6.0", "v1.7.2": "v1.6.0",
	"v1.8.0": "v1.7.0", "v1.8.1": "v1.7.0", "v1.8.2": "v1.7.0",
}

// assumedMinimum is the minimum of a version that is not at hand, or whose ISO states none, as a
// weekly build's does not. Beyond the table, it follows Harvester's policy since v1.5: an upgrade
// may skip patches, but no minor version ("Upgrade paths" in docs/upgrade/automatic.md of harvester/docs).
func assumedMinimum(version string) string {
	v := parse(version)
	if v == nil {
		return ""
	}
	if minimum, ok := publishedMinimums[finalOf(v)]; ok || v.Minor() == 0 {
		return minimum
	}
	return fmt.Sprintf("v%d.%d.0", v.Major(), v.Minor()-1)
}

// parse returns nil for a development build.
func parse(version string) *semver.Version {
	v, _ := semver.StrictNewVersion(strings.TrimPrefix(strings.TrimSpace(version), "v"))
	return v
}

// finalOf names the release that a prerelease leads to. For a release it is the version itself.
func finalOf(v *semver.Version) string {
	return fmt.Sprintf("v%d.%d.%d", v.Major(), v.Minor(), v.Patch())
}

func isPrerelease(version string) bool {
	v := parse(version)
	return v != nil && v.Prerelease() != ""
}
