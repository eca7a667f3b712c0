package preload

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/opencontainers/go-digest"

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
	// Unmatched holds the names to keep that match nothing on the node.
	Unmatched []string
	// UpgradeAhead, if not "", says why the node seems to await an upgrade. The images that we
	// pinned are then kept, and so must our pins and the staged archives be.
	UpgradeAhead string
}

// DecideCleanup is PlanCleanup with nothing but names to keep.
func DecideCleanup(list api.Cleanup, inv Inventory, keep []string) (NodeCleanup, error) {
	return PlanCleanup(list, inv, CleanupScope{Keep: keep})
}

// PlanCleanup decides which of a node's names a cleanup list may remove. It refuses a list whose
// Current is not as the repo wrote it, and can fail with ErrNearMiss or ErrUnknownRelease.
func PlanCleanup(list api.Cleanup, inv Inventory, scope CleanupScope) (NodeCleanup, error) {
	rules, err := newCleanupRules(list, inv, scope)
	if err != nil {
		return NodeCleanup{}, err
	}
	digestsByName := map[string][]string{}
	for name, image := range inv.Images {
		digestsByName[name] = image.digests()
	}
	unmatched, err := rules.markKept(scope, digestsByName)
	if err != nil {
		return NodeCleanup{}, err
	}
	cleanup := rules.decideAll(inv)
	if err := checkNearMisses(list, unmatched, cleanup.Removals, digestsByName); err != nil {
		return NodeCleanup{}, err
	}
	for _, name := range unmatched {
		cleanup.Unmatched = append(cleanup.Unmatched, name.Text)
	}
	return cleanup, nil
}

type cleanupRules struct {
	list                 api.Cleanup
	candidates, retained set.Set[string]
	// releaseOf gives a release that needs a name, and kept the reason why the scope keeps one.
	releaseOf, kept map[string]string
	users           map[digest.Digest]string
	upgradeAhead    string
}

func newCleanupRules(list api.Cleanup, inv Inventory, scope CleanupScope) (*cleanupRules, error) {
	if err := checkCurrentDigest(list); err != nil {
		return nil, err
	}
	r := &cleanupRules{
		list: list, candidates: set.Of(slices.Concat(list.Remove, list.Retained)), retained: set.Of(list.Retained),
		releaseOf: map[string]string{}, kept: map[string]string{}, users: inv.containerByImage(),
	}
	for _, name := range list.Current {
		r.releaseOf[name] = list.To
	}
	if scope.BeforeUpgrade(list) {
		r.upgradeAhead = fmt.Sprintf("this node runs %s and is not on %s yet", scope.NodeRelease, list.To)
		return r, r.spareInstalled(scope.NodeRelease)
	}
	if i := slices.IndexFunc(scope.PinnedFor, func(release string) bool { return isNewer(release, list.To) }); i >= 0 {
		r.upgradeAhead = fmt.Sprintf("images are pinned for %s, which comes after %s", scope.PinnedFor[i], list.To)
	} else if name := laterReleaseImage(list, inv); name != "" {
		r.upgradeAhead = fmt.Sprintf("%s shows that a release after %s is staged", name, list.To)
	}
	return r, nil
}

func (r *cleanupRules) decideAll(inv Inventory) NodeCleanup {
	byIdentity := map[digest.Digest][]NodeImage{}
	for _, name := range slices.Sorted(maps.Keys(inv.Images)) {
		image := inv.Images[name]
		byIdentity[image.identity()] = append(byIdentity[image.identity()], image)
	}
	cleanup := NodeCleanup{Decisions: []api.CleanupDecision{}, UpgradeAhead: r.upgradeAhead}
	for _, id := range slices.Sorted(maps.Keys(byIdentity)) {
		decisions, removals := r.decide(byIdentity[id])
		cleanup.Decisions = append(cleanup.Decisions, decisions...)
		if len(removals) > 0 {
			cleanup.Removals = append(cleanup.Removals, removals)
		}
	}
	slices.SortFunc(cleanup.Decisions, func(a, b api.CleanupDecision) int { return cmp.Compare(a.Name, b.Name) })
	return cleanup
}

// decide makes the decisions for all names of one image.
func (r *cleanupRules) decide(names []NodeImage) (decisions []api.CleanupDecision, removals []string) {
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
func (r *cleanupRules) remainingName(kept []api.CleanupDecision, aliases, going []string) string {
	if len(kept) > 0 {
		return kept[0].Name
	}
	for _, alias := range aliases {
		// A digest name in another repository was pulled by someone else.
		ours := slices.ContainsFunc(going, func(name string) bool { return repositoryOf(name) == repositoryOf(alias) })
		if !isID(alias) && (!ours || r.isReleased(alias)) {
			return alias
		}
	}
	return ""
}

func (r *cleanupRules) isReleased(name string) bool {
	_, ok := r.releaseOf[name]
	return ok
}

// reasonToKeep returns "" for a name that may go. siblings holds every name of its image.
// Scripts match on these reasons in the JSON output, so their wording is fixed.
func (r *cleanupRules) reasonToKeep(image NodeImage, siblings []NodeImage) string {
	switch {
	case r.isReleased(image.Name):
		return "in " + r.releaseOf[image.Name]
	case !r.candidates[image.Name]:
		return "not on the cleanup list"
	case Retained(image.Name), r.retained[image.Name]:
		return "on the retain list"
	case r.kept[image.Name] != "":
		return r.kept[image.Name]
	case image.PinnedByOthers:
		return "pinned by someone else"
	case image.PinnedByUs && r.upgradeAhead != "":
		return "pinned for an upgrade that is still to come"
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
		case r.kept[sibling.Name] != "":
			return fmt.Sprintf("%s as %s", r.kept[sibling.Name], sibling.Name)
		case sibling.PinnedByUs && r.upgradeAhead != "":
			return fmt.Sprintf("pinned for an upgrade that is still to come as %s", sibling.Name)
		}
	}
	return ""
}
