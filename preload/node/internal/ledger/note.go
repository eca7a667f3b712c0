//go:build linux

// Package ledger records on a node which image names our preloads created, moved or pinned, and
// for which releases. From that it tells which pins were lost and what an undo may take back.
//
// Each note is a label on the config blob of the name's image. Labels on the name itself would
// not do, because an import replaces them. A note goes when containerd collects its image.
package ledger

import (
	"encoding/json"
	"slices"
	"strings"
	"time"

	"github.com/containerd/containerd/v2/core/images"
	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/harvester-upgrade-repo/upgrade-repo/metadata"
	"github.com/harvester-upgrade-repo/upgrade-repo/preload/node/internal/store"
)

const (
	// labelPrefix and an image name make the key of that name's note.
	labelPrefix = "upgrade-repo.harvesterhci.io/name/"
	// creationWindow is how soon after its note a name must have appeared to count as ours, if
	// the run was killed before it could confirm the creation.
	creationWindow = 10 * time.Second
)

// note is what we did to one image name. Nodes keep it between versions of this program.
type note struct {
	change
	// PinnedFor lists the releases for which the name is pinned.
	PinnedFor []string `json:"pinnedFor,omitempty"`
	// PinnedByName marks a pin that belongs to no release.
	PinnedByName bool `json:"pinnedByName,omitempty"`
}

// change records that a preload created a name, or moved it from another image.
type change struct {
	// Releases lists the release for which that was done, and those preloaded since that need the name too.
	Releases []string `json:"releases,omitempty"`
	// NodeRelease is the release that the node ran then, if that was known.
	NodeRelease string `json:"nodeRelease,omitempty"`
	// Previous is where a moved name pointed before.
	Previous *ocispec.Descriptor `json:"previous,omitempty"`
	// NotedAt is when the name was about to be written.
	NotedAt time.Time `json:"notedAt,omitzero"`
	// CreatedAt is containerd's time of the name's creation. An import keeps it, and a name that
	// someone removes and makes again gets another.
	CreatedAt time.Time `json:"createdAt,omitzero"`
}

// describes reports whether record is the name that was changed, and not a later one of the same text.
func (c change) describes(record images.Image) bool {
	switch {
	case len(c.Releases) == 0:
		return false
	case !c.CreatedAt.IsZero():
		return c.CreatedAt.Equal(record.CreatedAt)
	}
	delay := record.CreatedAt.Sub(c.NotedAt)
	return delay >= 0 && delay <= creationWindow
}

func (n note) pinned() bool { return n.PinnedByName || len(n.PinnedFor) > 0 }

// parse returns the zero note for a label that is absent or unreadable, which claims nothing.
func parse(label string) note {
	var n note
	if json.Unmarshal([]byte(label), &n) != nil {
		return note{}
	}
	return n
}

// label returns "" for a note that says nothing, which removes the label.
func (n note) label() string {
	if len(n.Releases) == 0 {
		n.change = change{}
		if !n.pinned() {
			return ""
		}
	}
	data, _ := json.Marshal(n) // It fails only for a year past 9999.
	return string(data)
}

// noteOf returns the note of a name, from the image that it pointed at during the scan.
func noteOf(state *store.State, name string) note {
	return parse(state.BlobLabels[state.Images[name].ID][labelPrefix+name])
}

// Edits holds new values for the labels of config blobs.
type Edits map[digest.Digest]map[string]string

// editAll applies edit to every note on the node, including those of names that are gone.
func editAll(state *store.State, edit func(name string, id digest.Digest, n *note)) Edits {
	edits := Edits{}
	for id, labels := range state.BlobLabels {
		for key, before := range labels {
			name, ours := strings.CutPrefix(key, labelPrefix)
			if !ours {
				continue
			}
			n := parse(before)
			if edit(name, id, &n); n.label() == before {
				continue
			}
			if edits[id] == nil {
				edits[id] = map[string]string{}
			}
			edits[id][key] = n.label()
		}
	}
	return edits
}

// Reached reports whether a node that runs one release is at another or past it. Development
// builds have no order. An empty running stands for a release that is not known.
func Reached(running, release string) bool {
	ordered := !metadata.IsDevVersion(running) && !metadata.IsDevVersion(release)
	return running != "" && (metadata.SameVersion(running, release) || ordered && metadata.CompareVersions(running, release) > 0)
}

func with(releases []string, release string) []string {
	if slices.Contains(releases, release) {
		return releases
	}
	return append(slices.Clone(releases), release)
}

func without(releases []string, release string) []string {
	return slices.DeleteFunc(slices.Clone(releases), func(r string) bool { return r == release })
}
