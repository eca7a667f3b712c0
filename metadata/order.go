package metadata

import (
	"cmp"
	"regexp"
	"strings"

	"github.com/Masterminds/semver/v3"
)

// CompareVersions orders versions, oldest first, for slices.SortFunc. The order is SemVer's,
// except that every number in a prerelease counts by its value, so that rc10 is after rc9.
// Development builds come last, by name.
func CompareVersions(a, b string) int {
	versionA, versionB := parseSemVer(a), parseSemVer(b)
	switch {
	case versionA == nil && versionB == nil:
		return strings.Compare(a, b)
	case versionA == nil:
		return 1
	case versionB == nil:
		return -1
	}
	return cmp.Or(compareSemVer(versionA, versionB), strings.Compare(a, b))
}

func compareSemVer(a, b *semver.Version) int { return splitNumbers(a).Compare(splitNumbers(b)) }

var prereleasePart = regexp.MustCompile(`\d+|[^\d.]+`)

// splitNumbers turns rc10 into rc.10, because SemVer compares a number by its value only
// where it stands alone between dots.
func splitNumbers(v *semver.Version) *semver.Version {
	prerelease := strings.Join(prereleasePart.FindAllString(v.Prerelease(), -1), ".")
	return semver.New(v.Major(), v.Minor(), v.Patch(), prerelease, "")
}

// SameVersion reports whether two versions differ at most in a leading "v".
func SameVersion(a, b string) bool { return bareVersion(a) == bareVersion(b) }

// IsDevVersion reports a version that is not strict SemVer, such as a commit or "v1.8-head".
func IsDevVersion(version string) bool { return parseSemVer(version) == nil }

func bareVersion(version string) string { return strings.TrimPrefix(strings.TrimSpace(version), "v") }

// parseSemVer returns nil for a development build.
func parseSemVer(version string) *semver.Version {
	parsed, err := semver.StrictNewVersion(bareVersion(version))
	if err != nil {
		return nil
	}
	return parsed
}
