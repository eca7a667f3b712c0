package preload

import (
	"cmp"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	"github.com/opencontainers/go-digest"

	"github.com/harvester-upgrade-repo/upgrade-repo/metadata"
	"github.com/harvester-upgrade-repo/upgrade-repo/preload/internal/set"
	"github.com/harvester-upgrade-repo/upgrade-repo/repo/api"
)

// NodeCleanup says which of a node's image names a cleanup removes and which it keeps.
type NodeCleanup struct {
	// Decisions is sorted by name. It covers every tag, and any other name that was a candidate or goes.
	Decisions []api.CleanupDecision
	// Removals has one entry for each image, with its names in the order in which they must
	// go. Tags come last, so that a run that is killed leaves a name that the next one finds.
	Removals [][]string
}

// NormalizeKeep returns the form in which DecideCleanup takes an entry of its keep list:
// an image ID, a full name, or a bare repository, which stands for all its tags.
func NormalizeKeep(name string) (string, error) {
	name = strings.TrimSpace(name)
	if isID(name) && digest.Digest(name).Validate() == nil {
		return name, nil
	}
	full, err := metadata.NormalizeName(name)
	if _, tag := metadata.SplitName(name); err == nil && tag == "" {
		return repositoryOf(full), nil
	}
	return full, err
}

// ParseKeepList reads a file in the form of an image list, each line as NormalizeKeep takes it.
func ParseKeepList(r io.Reader) ([]string, error) { return metadata.ParseList(r, NormalizeKeep) }

// DecideCleanup decides which of a node's names a cleanup list may remove. It refuses a
// list whose Current is not as the repo wrote it.
func DecideCleanup(list api.Cleanup, inv Inventory, keep []string) (NodeCleanup, error) {
	if err := checkCurrentDigest(list); err != nil {
		return NodeCleanup{}, err
	}
	rules := cleanupRules{
		list: list, current: set.Of(list.Current), keep: set.Of(keep), users: inv.containerByImage(),
		candidates: set.Of(slices.Concat(list.Remove, list.Retained)),
	}
	byIdentity := map[digest.Digest][]NodeImage{}
	for _, name := range slices.Sorted(maps.Keys(inv.Images)) {
		image := inv.Images[name]
		byIdentity[image.identity()] = append(byIdentity[image.identity()], image)
	}
	cleanup := NodeCleanup{Decisions: []api.CleanupDecision{}}
	for _, id := range slices.Sorted(maps.Keys(byIdentity)) {
		decisions, removals := rules.decide(byIdentity[id])
		cleanup.Decisions = append(cleanup.Decisions, decisions...)
		if len(removals) > 0 {
			cleanup.Removals = append(cleanup.Removals, removals)
		}
	}
	slices.SortFunc(cleanup.Decisions, func(a, b api.CleanupDecision) int { return cmp.Compare(a.Name, b.Name) })
	return cleanup, nil
}

type cleanupRules struct {
	list                      api.Cleanup
	current, candidates, keep set.Set[string]
	users                     map[digest.Digest]string
}

// decide makes the decisions for all names of one image.
func (r cleanupRules) decide(names []NodeImage) (decisions []api.CleanupDecision, removals []string) {
	var going, aliases []string
	for _, image := range names {
		if !isTag(image.Name) && (isID(image.Name) || !r.candidates[image.Name]) {
			aliases = append(aliases, image.Name)
		} else if reason := r.reasonToKeep(image, names); reason != "" {
			decisions = append(decisions, api.CleanupDecision{Name: image.Name, Reason: reason})
		} else {
			going = append(going, image.Name)
		}
	}
	if len(going) == 0 {
		return decisions, nil
	}
	reason := "not in " + r.list.To
	if remainingName := r.remainingName(decisions, aliases, going); remainingName != "" {
		reason += "; only this name goes, the image stays as " + remainingName
		aliases = nil
	}
	for _, name := range going {
		decisions = append(decisions, api.CleanupDecision{Name: name, Remove: true, Reason: reason})
	}
	for _, name := range aliases {
		decisions = append(decisions, api.CleanupDecision{Name: name, Remove: true, Reason: "another name of " + going[0]})
	}
	return decisions, append(aliases, going...)
}

// remainingName returns a name under which the image stays on the node, or "" if it goes.
func (r cleanupRules) remainingName(kept []api.CleanupDecision, aliases, going []string) string {
	if len(kept) > 0 {
		return kept[0].Name
	}
	for _, alias := range aliases {
		// A digest name in another repository was pulled by someone else.
		ours := slices.ContainsFunc(going, func(name string) bool { return repositoryOf(name) == repositoryOf(alias) })
		if !isID(alias) && (!ours || r.current[alias]) {
			return alias
		}
	}
	return ""
}

// reasonToKeep returns "" for a name that may go. siblings holds every name of its image.
// Scripts match on these reasons in the JSON output, so their wording is fixed.
func (r cleanupRules) reasonToKeep(image NodeImage, siblings []NodeImage) string {
	switch {
	case r.current[image.Name]:
		return "in " + r.list.To
	case !r.candidates[image.Name]:
		return "not on the cleanup list"
	case Retained(image.Name):
		return "on the retain list"
	case r.keep[image.Name], r.keep[repositoryOf(image.Name)], r.keep[image.ID.String()]:
		return "named by --keep"
	case image.PinnedByOthers:
		return "pinned by someone else"
	}
	// A container records one name of its image, and not always the one that its pod asks for.
	if container, used := r.users[image.identity()]; used {
		return "used by container " + container
	}
	for _, sibling := range siblings {
		switch {
		case isTag(sibling.Name):
		case sibling.PinnedByOthers:
			return fmt.Sprintf("pinned by someone else as %s", sibling.Name)
		case r.keep[sibling.Name]:
			return fmt.Sprintf("named by --keep as %s", sibling.Name)
		}
	}
	return ""
}
