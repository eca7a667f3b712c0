//go:build linux

package ledger

import (
	"maps"
	"slices"

	"github.com/opencontainers/go-digest"

	"github.com/harvester-upgrade-repo/upgrade-repo/preload/internal/set"
	"github.com/harvester-upgrade-repo/upgrade-repo/preload/node/internal/pin"
	"github.com/harvester-upgrade-repo/upgrade-repo/preload/node/internal/store"
)

// Target is the release that an audit, a preload or an undo is about.
type Target struct {
	Release string
	// Names holds the names of the release's images.
	Names set.Set[string]
	// NodeRelease is the release that the node runs, or "" if that is not known.
	NodeRelease string
}

// Pins returns, sorted, the names whose pin is still wanted and is gone, and those whose pin is
// still there and no longer wanted.
func Pins(state *store.State, target Target) (lost, outlived []string) {
	lost, outlived = []string{}, []string{}
	for _, name := range slices.Sorted(maps.Keys(state.Records)) {
		labels := state.Records[name].Labels
		switch wanted := target.wantsPin(name, noteOf(state, name), labels); {
		case wanted && !pin.Holds(labels):
			lost = append(lost, name)
		case !wanted && pin.Holds(labels) && pin.IsOurs(labels):
			outlived = append(outlived, name)
		}
	}
	return lost, outlived
}

func (t Target) wantsPin(name string, n note, labels map[string]string) bool {
	if !n.pinned() {
		// Earlier versions of this program left only the label, which names no release.
		return pin.IsOurs(labels) && t.Names[name] && t.isAhead(t.Release)
	}
	return n.PinnedByName || slices.ContainsFunc(n.PinnedFor, t.isAhead)
}

// isAhead reports whether the node has yet to be upgraded to a release. If the node's own
// release is not known, those before the target count as past.
func (t Target) isAhead(release string) bool {
	if t.NodeRelease == "" {
		return release == t.Release || !Reached(t.Release, release)
	}
	return !Reached(t.NodeRelease, release)
}

// PinnedFor returns, sorted, the releases for which a name on the node is pinned.
func PinnedFor(state *store.State) (releases []string) {
	for name := range state.Records {
		releases = append(releases, noteOf(state, name).PinnedFor...)
	}
	slices.Sort(releases)
	return slices.Compact(releases)
}

// PinByName returns the edit that notes a pin which belongs to no release.
func PinByName(state *store.State, name string) Edits {
	n := noteOf(state, name)
	n.PinnedByName = true
	return Edits{state.Images[name].ID: {labelPrefix + name: n.label()}}
}

// ForgetPins returns the edits after which no pin is wanted any more.
func ForgetPins(state *store.State) Edits {
	return editAll(state, func(_ string, _ digest.Digest, n *note) { n.PinnedFor, n.PinnedByName = nil, false })
}
