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
	"github.com/harvester-upgrade-repo/upgrade-repo/repo/api"
)

// Sweep is the fate of a node's images in a cleanup.
type Sweep struct {
	// Decisions covers every tag, and the other names that go or were candidates, by name.
	Decisions []api.CleanupDecision
	// Removals has one entry for each image, with its names in the order in which they must
	// go. Tags come last, so that a run that is killed leaves a name that the next one finds.
	Removals [][]string
}

// NormalizeKeep returns the form in which NewSweep takes something to keep: an image ID, a
// full name, or a bare repository, which stands for all its tags.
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

// NewSweep decides which of a node's names a cleanup list may take. It refuses a list whose
// Current is not as the repo wrote it.
func NewSweep(list api.Cleanup, inv Inventory, keep []string) (Sweep, error) {
	if err := checkSeal(list); err != nil {
		return Sweep{}, err
	}
	s := sweeper{
		list: list, current: setOf(list.Current), keep: setOf(keep), users: inv.users(),
		candidates: setOf(slices.Concat(list.Remove, list.Retained)),
	}
	byIdentity := map[digest.Digest][]NodeImage{}
	for _, name := range slices.Sorted(maps.Keys(inv.Images)) {
		image := inv.Images[name]
		byIdentity[image.identity()] = append(byIdentity[image.identity()], image)
	}
	sweep := Sweep{Decisions: []api.CleanupDecision{}}
	for _, id := range slices.Sorted(maps.Keys(byIdentity)) {
		decisions, removals := s.decide(byIdentity[id])
		sweep.Decisions = append(sweep.Decisions, decisions...)
		if len(removals) > 0 {
			sweep.Removals = append(sweep.Removals, removals)
		}
	}
	slices.SortFunc(sweep.Decisions, func(a, b api.CleanupDecision) int { return cmp.Compare(a.Name, b.Name) })
	return sweep, nil
}

type sweeper struct {
	list                      api.Cleanup
	current, candidates, keep set[string]
	users                     map[digest.Digest]string
}

// decide settles all names of one image.
func (s sweeper) decide(names []NodeImage) (decisions []api.CleanupDecision, removals []string) {
	var going, aliases []string
	for _, image := range names {
		if !isTag(image.Name) && (isID(image.Name) || !s.candidates[image.Name]) {
			aliases = append(aliases, image.Name)
		} else if reason := s.reasonToKeep(image, names); reason != "" {
			decisions = append(decisions, api.CleanupDecision{Name: image.Name, Reason: reason})
		} else {
			going = append(going, image.Name)
		}
	}
	if len(going) == 0 {
		return decisions, nil
	}
	reason := "not in " + s.list.To
	if survivor := s.survivor(decisions, aliases, going); survivor != "" {
		reason += "; only this name goes, the image stays as " + survivor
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

// survivor returns a name under which the image stays, or "".
func (s sweeper) survivor(kept []api.CleanupDecision, aliases, going []string) string {
	if len(kept) > 0 {
		return kept[0].Name
	}
	for _, alias := range aliases {
		// A digest name in another repository was pulled by someone else.
		ours := slices.ContainsFunc(going, func(name string) bool { return repositoryOf(name) == repositoryOf(alias) })
		if !isID(alias) && (!ours || s.current[alias]) {
			return alias
		}
	}
	return ""
}

// reasonToKeep returns "" for a name that may go. siblings holds every name of its image.
func (s sweeper) reasonToKeep(image NodeImage, siblings []NodeImage) string {
	switch {
	case s.current[image.Name]:
		return "in " + s.list.To
	case !s.candidates[image.Name]:
		return "not on the cleanup list"
	case Retained(image.Name):
		return "on the retain list"
	case s.keep[image.Name], s.keep[repositoryOf(image.Name)], s.keep[image.ID.String()]:
		return "named by --keep"
	case image.PinnedByOthers:
		return "pinned by someone else"
	}
	// A container records one name of its image, and not always the one that its pod asks for.
	if container, used := s.users[image.identity()]; used {
		return "used by container " + container
	}
	for _, sibling := range siblings {
		switch {
		case isTag(sibling.Name):
		case sibling.PinnedByOthers:
			return fmt.Sprintf("pinned by someone else as %s", sibling.Name)
		case s.keep[sibling.Name]:
			return fmt.Sprintf("named by --keep as %s", sibling.Name)
		}
	}
	return ""
}
