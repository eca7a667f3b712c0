package preload

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/dustin/go-humanize/english"

	"github.com/harvester-upgrade-repo/upgrade-repo/internal/textfile"
	"github.com/harvester-upgrade-repo/upgrade-repo/metadata"
	"github.com/harvester-upgrade-repo/upgrade-repo/preload/internal/keep"
	"github.com/harvester-upgrade-repo/upgrade-repo/preload/internal/set"
	"github.com/harvester-upgrade-repo/upgrade-repo/repo/api"
)

// maxSuggestions keeps the refusal of a name that is close to a whole organisation to one line.
const maxSuggestions = 3

var (
	// ErrNearMiss refuses a name to keep that matches nothing and is close to an image that would go.
	ErrNearMiss = errors.New("a name to keep looks mistyped, so nothing is removed")
	// ErrUnknownRelease refuses a cleanup before an upgrade that cannot tell what the node's release uses.
	ErrUnknownRelease = errors.New("the images of the node's release are not known, so nothing is removed")
)

// CleanupScope says what a cleanup must keep besides the list's new release.
type CleanupScope struct {
	// Keep holds names that a person gave, in any spelling that NormalizeKeep takes. One that
	// matches nothing is reported, or is an ErrNearMiss.
	Keep []string
	// WorkloadImages holds the names that a cluster's workloads give. Most are absent from any
	// one node, so none is reported or refused, and text that names no image is ignored.
	WorkloadImages []string
	// NodeRelease is the version that the node runs, if that is known.
	NodeRelease string
	// PinnedFor names the releases for which preloads have pinned images on the node.
	PinnedFor []string
}

// NormalizeKeep returns the normal form of a name to keep. That is a full name, a repository,
// which stands for all its tags, an image ID or the digest of a manifest or index, whole or
// short, or a name with a digest. A pod's imageID is taken too.
func NormalizeKeep(name string) (string, error) {
	parsed, err := keep.Parse(name)
	if err != nil {
		return "", err
	}
	return parsed.Text, nil
}

// ParseKeepList reads a file in the form of an image list, each line as NormalizeKeep takes it.
// It refuses a blank file, which is what a failed redirect leaves, but not one with only comments.
func ParseKeepList(r io.Reader) ([]string, error) {
	text, err := textfile.Read(r, metadata.MaxImageListSize)
	if err != nil {
		return nil, err
	}
	if strings.TrimSpace(text) == "" {
		return nil, errors.New("the file is empty, as after a failed command; write it again, or put a # comment in it if there is nothing to keep")
	}
	return metadata.ParseList(strings.NewReader(text), NormalizeKeep)
}

// BeforeUpgrade reports whether a list of all previous releases meets a node that has yet to be
// upgraded. Such a cleanup takes only the releases that are older than the node's.
func (s CleanupScope) BeforeUpgrade(list api.Cleanup) bool {
	return list.From == api.AllPrevious && isNewer(list.To, s.NodeRelease)
}

// spareInstalled narrows the rules to the releases that are older than the node's.
func (r *cleanupRules) spareInstalled(running string) error {
	if len(r.list.Earlier) == 0 {
		return fmt.Errorf("%w: it runs %s, and the plan has no image list for each earlier release; get the plan from an up-to-date repo",
			ErrUnknownRelease, running)
	}
	var older []string
	known := false
	for _, release := range r.list.Earlier {
		if namesDigest(release.Images) != release.Digest {
			return fmt.Errorf("%w: the plan's images of %s do not match their digest; save the plan again", ErrUnknownRelease, release.Version)
		}
		if isNewer(running, release.Version) {
			older = append(older, release.Images...)
			continue
		}
		known = known || metadata.SameVersion(running, release.Version) && len(release.Images) > 0
		for _, name := range release.Images {
			if !r.isReleased(name) {
				r.releaseOf[name] = release.Version
			}
		}
	}
	if !known {
		return fmt.Errorf("%w: it runs %s, whose images the %s ISO does not list; serve the %[2]s ISO and clean up with that repo",
			ErrUnknownRelease, running, r.list.To)
	}
	isOlder := set.Of(older)
	for name := range r.candidates {
		r.candidates[name] = isOlder[name]
	}
	return nil
}

// laterReleaseImage returns a name that shows a release later than the list's to be staged on the
// node, or "". Not every preload notes its release, so it looks for a version above all that the
// list's release has of a repository. That image must be pinned by us, or the repository must be
// one that is tagged with the release's own version.
func laterReleaseImage(list api.Cleanup, inv Inventory) string {
	current, listed := tagsByRepository(list.Current), set.Of(slices.Concat(list.Remove, list.Retained))
	var found []string
	for name, image := range inv.Images {
		repository, tag := metadata.SplitName(name)
		tags := current[repository]
		isLater := len(tags) > 0 && !slices.ContainsFunc(tags, func(t string) bool { return !isNewer(tag, t) })
		if isLater && (image.PinnedByUs || slices.Contains(tags, list.To)) && !listed[name] {
			found = append(found, name)
		}
	}
	if len(found) == 0 {
		return ""
	}
	return slices.Min(found)
}

// markKept notes the reason to keep each name that the scope refers to, and returns the entries
// of Keep that match nothing.
func (r *cleanupRules) markKept(scope CleanupScope, digestsByName map[string][]string) (unmatched []keep.Name, err error) {
	node := keep.NewNode(digestsByName)
	mark := func(name keep.Name, reason string) (matched bool) {
		names := node.Matches(name)
		if matched = len(names) > 0; !matched {
			names, reason = node.Possible(name), "may be "+name.Text+", "+reason
		}
		for _, onNode := range names {
			if matched || r.kept[onNode] == "" {
				r.kept[onNode] = reason
			}
		}
		return matched
	}
	for _, text := range scope.WorkloadImages {
		if name, err := keep.Parse(text); err == nil {
			mark(name, "named by a workload")
		}
	}
	for _, text := range scope.Keep {
		name, err := keep.Parse(text)
		if err != nil {
			return nil, fmt.Errorf("a name to keep: %w", err)
		}
		if !mark(name, "named by --keep") && !slices.Contains(unmatched, name) {
			unmatched = append(unmatched, name)
		}
	}
	return unmatched, nil
}

// checkNearMisses refuses the unmatched names that resemble one that would go.
func checkNearMisses(list api.Cleanup, unmatched []keep.Name, removals [][]string, digestsByName map[string][]string) error {
	listed, old := slices.Concat(list.Current, list.Remove, list.Retained), set.Of(list.Remove)
	var misses []string
	for _, name := range unmatched {
		if name.IsListed(listed) {
			continue
		}
		var meant []string
		for _, going := range slices.Concat(removals...) {
			if old[going] && name.Resembles(going, digestsByName[going]) {
				meant = append(meant, going)
			}
		}
		if len(meant) > 0 {
			if slices.Sort(meant); len(meant) > maxSuggestions {
				meant = append(meant[:maxSuggestions], fmt.Sprintf("%d more", len(meant)-maxSuggestions))
			}
			misses = append(misses, fmt.Sprintf("%s matches no image on this node, but is close to %s, which would go", name.Text, english.WordSeries(meant, "and")))
		}
	}
	if len(misses) == 0 {
		return nil
	}
	return fmt.Errorf("%w: %s", ErrNearMiss, strings.Join(misses, "; "))
}
