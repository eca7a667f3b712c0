//go:build linux

package ledger

import (
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/opencontainers/go-digest"

	"github.com/harvester-upgrade-repo/upgrade-repo/preload"
	"github.com/harvester-upgrade-repo/upgrade-repo/preload/internal/set"
	"github.com/harvester-upgrade-repo/upgrade-repo/preload/node/internal/pin"
	"github.com/harvester-upgrade-repo/upgrade-repo/preload/node/internal/store"
	"github.com/harvester-upgrade-repo/upgrade-repo/repo/api"
)

// Undo is the work of taking back one release's preloads. Every list is sorted by name.
type Undo struct {
	// Unpin names the images whose pin only this release wanted.
	Unpin []string
	// Restore holds the moved names, each with the image that it goes back to.
	Restore []preload.NodeImage
	Remove  []string
	Kept    []api.KeptName
	// Edits takes the release out of the notes. It must come last, so that a run that is killed
	// leaves the next one its work.
	Edits Edits
}

type undoPlanner struct {
	Undo
	Target
	state *store.State
	// after is the node as it will be once the moved names are given back.
	after preload.Inventory
	// retry holds the kept names that a later undo may still be able to take back.
	retry map[string]bool
	// going holds the names in Remove.
	going set.Set[string]
}

// SawNodeRelease reports whether a preload could read which release the node ran.
func SawNodeRelease(state *store.State) bool {
	for name := range state.Records {
		if noteOf(state, name).NodeRelease != "" {
			return true
		}
	}
	return false
}

// PlanUndo decides what to take back. It writes nothing.
func PlanUndo(ctx context.Context, state *store.State, target Target) (Undo, error) {
	p := undoPlanner{Target: target, state: state, after: state.Inventory, retry: map[string]bool{}, going: set.Set[string]{}}
	p.after.Images = maps.Clone(state.Images)
	var created []string
	for _, name := range slices.Sorted(maps.Keys(state.Records)) {
		n, record := noteOf(state, name), state.Records[name]
		if pin.IsOurs(record.Labels) && p.isOnlyPinner(name, n) {
			p.Unpin = append(p.Unpin, name)
		}
		switch others := without(n.Releases, p.Release); {
		case !n.describes(record) || len(others) == len(n.Releases):
		case len(others) > 0:
			p.Kept = append(p.Kept, api.KeptName{Name: name, Reason: "also preloaded for " + strings.Join(others, ", ")})
		case n.NodeRelease != "" && p.NodeRelease != n.NodeRelease:
			p.keep(name, "the node no longer runs "+n.NodeRelease+", and its release may need this image")
		case n.Previous == nil:
			created = append(created, name)
		default:
			if err := p.restore(ctx, name, n); err != nil {
				return Undo{}, err
			}
		}
	}
	p.remove(created)
	slices.SortFunc(p.Kept, func(a, b api.KeptName) int { return strings.Compare(a.Name, b.Name) })
	p.Edits = editAll(state, func(name string, id digest.Digest, n *note) {
		if n.PinnedFor = without(n.PinnedFor, p.Release); !p.retry[name] || state.Images[name].ID != id {
			n.Releases = without(n.Releases, p.Release)
		}
	})
	return p.Undo, nil
}

func (p *undoPlanner) isOnlyPinner(name string, n note) bool {
	if !n.pinned() {
		return p.Names[name]
	}
	return !n.PinnedByName && slices.Equal(n.PinnedFor, []string{p.Release})
}

func (p *undoPlanner) keep(name, reason string) {
	p.Kept, p.retry[name] = append(p.Kept, api.KeptName{Name: name, Reason: reason}), true
}

func (p *undoPlanner) restore(ctx context.Context, name string, n note) error {
	previous, err := p.state.Resolve(ctx, *n.Previous)
	if err != nil {
		return err
	}
	if !p.state.CanRun(previous) {
		p.keep(name, "the image that had this name before is no longer on the node")
		return nil
	}
	previous.Name = name
	p.Restore, p.after.Images[name] = append(p.Restore, previous), previous
	return nil
}

// remove decides on the created names. Tags come first, since an ID stays with a tag that stays.
func (p *undoPlanner) remove(created []string) {
	inUse := set.Of(p.after.NamesInUse())
	namesByID := map[digest.Digest][]string{}
	for _, name := range slices.Sorted(maps.Keys(p.after.Images)) {
		id := p.after.Images[name].ID
		namesByID[id] = append(namesByID[id], name)
	}
	for _, ids := range []bool{false, true} {
		for _, name := range created {
			image := p.after.Images[name]
			if isID(image) != ids {
				continue
			}
			if reason := p.reasonToKeep(image, namesByID[image.ID], inUse); reason != "" {
				p.keep(name, reason)
			} else {
				p.Remove, p.going[name] = append(p.Remove, name), true
			}
		}
	}
	slices.Sort(p.Remove)
}

func (p *undoPlanner) reasonToKeep(image preload.NodeImage, allNames []string, inUse set.Set[string]) string {
	if image.PinnedByOthers {
		return "pinned by someone else"
	}
	if inUse[image.Name] {
		return "used by a container"
	}
	if n := noteOf(p.state, image.Name); n.PinnedByName {
		return "pinned by name"
	}
	for _, name := range allNames {
		switch other := p.after.Images[name]; {
		case name == image.Name || p.going[name]:
		case other.PinnedByOthers && (isID(other) || strings.Contains(name, "@")):
			return "pinned by someone else as " + name
		// The kubelet asks for an image by its ID. Only a name that did without ours can do so again.
		case isID(image) && (p.retry[name] || !p.state.Records[name].CreatedAt.Before(p.state.Records[image.Name].CreatedAt)):
			return "the ID of " + name + ", which stays"
		}
	}
	return ""
}

func isID(image preload.NodeImage) bool { return image.Name == image.ID.String() }
