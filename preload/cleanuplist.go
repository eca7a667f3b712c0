package preload

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"path"
	"slices"
	"strings"

	"github.com/opencontainers/go-digest"

	"github.com/harvester-upgrade-repo/upgrade-repo/internal/textfile"
	"github.com/harvester-upgrade-repo/upgrade-repo/metadata"
	"github.com/harvester-upgrade-repo/upgrade-repo/preload/internal/set"
	"github.com/harvester-upgrade-repo/upgrade-repo/repo/api"
)

// maxCleanupListSize bounds a saved cleanup list. Real ones take about 10 KB for each release.
const maxCleanupListSize = 16 << 20

// ErrNewerRelease refuses a cleanup whose old and new releases are the wrong way round.
var ErrNewerRelease = errors.New("cleanup removes an older release's images")

// retainList is Harvester's own. Longhorn volumes and logging stay on their old images after an
// upgrade, VMs mount the vmdp driver disk, and the next upgrade starts from harvester-upgrade.
var retainList = []string{
	"harvester-upgrade",
	"longhorn-engine",
	"longhorn-instance-manager",
	"mirrored-banzaicloud-fluentd",
	"mirrored-fluent-fluent-bit",
	"vmdp",
}

// Retained reports an image that cleanup never removes, under any tag, host or namespace.
func Retained(name string) bool {
	repository, _ := metadata.SplitName(name)
	return slices.Contains(retainList, path.Base(repository))
}

// CleanupList names the images of an earlier release that the new one does not use.
func CleanupList(from ImageSet, release api.Release) (api.Cleanup, error) {
	to, err := ReleaseImageSet(release)
	if err != nil {
		return api.Cleanup{}, err
	}
	if isNewer(from.Label, to.Label) {
		return api.Cleanup{}, fmt.Errorf("%w, and %s is newer than the repo's %s; give the version that the cluster upgraded from",
			ErrNewerRelease, from.Label, to.Label)
	}
	diff := Diff(from, to)
	return api.Cleanup{
		From: from.Label, To: to.Label, Remove: diff.Cleanup, Retained: diff.Retained,
		Current: to.Names, CurrentDigest: namesDigest(to.Names), Earlier: from.Earlier,
	}, nil
}

// isNewer reports whether a is a later version than b. Development builds and the names of
// list files have no order, and build metadata does not count.
func isNewer(a, b string) bool {
	if metadata.IsDevVersion(a) || metadata.IsDevVersion(b) {
		return false
	}
	a, _, _ = strings.Cut(a, "+")
	b, _, _ = strings.Cut(b, "+")
	return !metadata.SameVersion(a, b) && metadata.CompareVersions(a, b) > 0
}

// ParseCleanupList reads a saved answer of /api/v1/cleanup. Remove may have been edited, since
// a node checks it against Current. A list whose Current was edited or truncated is refused.
func ParseCleanupList(r io.Reader) (api.Cleanup, error) {
	const again = "save the answer of /api/v1/cleanup again"
	text, err := textfile.Read(r, maxCleanupListSize)
	if err != nil {
		return api.Cleanup{}, err
	}
	var saved struct {
		api.Cleanup
		api.Error
	}
	if err := json.Unmarshal([]byte(text), &saved); err != nil {
		return api.Cleanup{}, fmt.Errorf("not a whole cleanup plan (%w); %s", err, again)
	}
	if saved.Message != "" {
		return api.Cleanup{}, fmt.Errorf("the file holds the repo's refusal, not a plan: %q", saved.Message)
	}
	list := saved.Cleanup
	for _, names := range [][]string{list.Remove, list.Retained, list.Current} {
		for i, name := range names {
			if names[i], err = metadata.NormalizeName(name); err != nil {
				return api.Cleanup{}, fmt.Errorf("%w; correct it, or %s", err, again)
			}
		}
	}
	if err := checkCurrentDigest(list); err != nil {
		return api.Cleanup{}, fmt.Errorf("%w; %s", err, again)
	}
	return list, nil
}

// checkCurrentDigest verifies that the list of images to keep is still the one that the repo wrote.
func checkCurrentDigest(list api.Cleanup) error {
	if len(list.Current) == 0 {
		return errors.New(`the plan does not name the new release's images under "current", so nothing is safe to remove`)
	}
	if namesDigest(list.Current) != list.CurrentDigest {
		return errors.New(`the plan's "current" does not match its "currentDigest", so nothing is safe to remove`)
	}
	return nil
}

func namesDigest(names []string) string {
	return digest.FromString(strings.Join(set.SortedUnique(names), "\n") + "\n").String()
}
