package keep

import (
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/hbollon/go-edlib"

	"github.com/harvester-upgrade-repo/upgrade-repo/metadata"
)

const (
	// Words shorter than shortestWord are too often one letter apart, and a word of longWord
	// letters can hold two slips.
	shortestWord, longWord = 3, 10
	// shortestID is the length from which two digests are never alike by chance.
	shortestID = len("sha256:") + 10
)

var number = regexp.MustCompile(`\d+`)

// IsListed reports whether a release lists the name. It is then a real image and not a slip.
func (n Name) IsListed(listed []string) bool { return slices.ContainsFunc(listed, n.matchesName) }

// Resembles reports whether the Name looks like a failed attempt to name this image: another
// registry or organisation, a name that stops short, or a slip of the keys. Another version of the
// image does not.
func (n Name) Resembles(name string, digests []string) bool {
	if len(n.Digest) >= shortestID && slices.ContainsFunc(digests, n.resemblesDigest) {
		return true
	}
	if n.Repository == "" {
		return false
	}
	repository, tag := metadata.SplitName(name)
	if n.Tag == "" && isSlip(withoutHub(n.Repository), withoutHub(name), 1) {
		return true // The colon before the tag was mistyped.
	}
	if n.allTags && strings.Contains("/"+repository, "/"+withoutHub(n.Repository)+"/") {
		return true // It names only the registry or the organisation.
	}
	return n.resemblesRepository(repository) && (n.allTags || n.Tag != "" && n.resemblesTag(tag))
}

// resemblesTag also takes a tag that lacks its last parts, as v1.34.3 does for v1.34.3-rke2r3.
func (n Name) resemblesTag(tag string) bool {
	rest, isPrefix := strings.CutPrefix(tag, n.Tag)
	return isSlip(n.Tag, tag, 1) || isPrefix && strings.IndexAny(rest, ".-_") == 0
}

func (n Name) resemblesRepository(repository string) bool {
	base, slips := path.Base(repository), 1
	if len(base) < shortestWord {
		slips = 0
	} else if len(base) >= longWord {
		slips = 2
	}
	return isSlip(path.Base(n.Repository), base, slips) || isSlip(withoutHub(n.Repository), withoutHub(repository), slips)
}

// resemblesDigest allows two edits, since a dropped digit also shifts the end of a prefix.
func (n Name) resemblesDigest(digest string) bool {
	return edlib.OSADamerauLevenshteinDistance(n.Digest, digest[:min(len(digest), len(n.Digest))]) <= 2
}

// isSlip reports whether two words are equal but for case and a few edits. Words that differ
// only in their numbers are different versions.
func isSlip(typed, meant string, edits int) bool {
	typed, meant = strings.ToLower(typed), strings.ToLower(meant)
	return typed == meant || edlib.OSADamerauLevenshteinDistance(typed, meant) <= edits &&
		number.ReplaceAllString(typed, "0") != number.ReplaceAllString(meant, "0")
}

// withoutHub drops what normalising adds to a name that was typed without a host.
func withoutHub(name string) string {
	return strings.TrimPrefix(strings.TrimPrefix(name, "docker.io/"), "library/")
}
