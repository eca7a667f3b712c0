package preload

import (
	"fmt"
	"strings"

	"github.com/opencontainers/go-digest"
	"github.com/opencontainers/image-spec/identity"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/harvester-upgrade-repo/upgrade-repo/repo/api"
)

// Inventory is what a node's containerd holds at one moment.
type Inventory struct {
	// Images has an entry for each name: tags, "repository@digest" names and IDs.
	Images map[string]NodeImage
	// Blobs gives the size of everything in the content store.
	Blobs map[digest.Digest]int64
	// Partial gives the bytes that an earlier run stored of the blobs it did not finish.
	Partial map[digest.Digest]int64
	// Unpacked holds the chain IDs of the snapshots.
	Unpacked   map[digest.Digest]bool
	Containers []Container
}

// NodeImage is one name on a node and what it leads to.
type NodeImage struct {
	Name   string
	Target ocispec.Descriptor
	// ID is the digest of the config, or "" when the manifest cannot be read.
	ID     digest.Digest
	Layers []ocispec.Descriptor
	// DiffIDs matches Layers one to one, or is empty when the config cannot be read.
	DiffIDs []digest.Digest
	// PinnedByOthers reports a pin that would outlast the release of ours.
	PinnedByOthers bool
}

// Container is a container or sandbox on a node, running or not.
type Container struct {
	// Name is for people.
	Name string
	// Image is the name that it was created from; ImageID, if known, what that meant then.
	Image   string
	ImageID digest.Digest
}

// Flaw says what an image on the node lacks, or returns "".
func (inv Inventory) Flaw(image NodeImage) string {
	if image.ID == "" {
		return "its manifest is missing or unreadable"
	}
	if !inv.has(image.ID) || len(image.DiffIDs) != len(image.Layers) {
		return "its config is missing or unreadable"
	}
	lacking := 0
	for _, layer := range image.Layers {
		if !inv.has(layer.Digest) {
			lacking++
		}
	}
	if lacking > 0 {
		return fmt.Sprintf("it lacks %d of %d layers", lacking, len(image.Layers))
	}
	return ""
}

// CanRun reports whether a container can start from an image without a pull. That holds for a
// whole image, and for an unpacked one: a pull fetches no layer that is unpacked already.
func (inv Inventory) CanRun(image NodeImage) bool {
	return inv.Flaw(image) == "" || len(image.DiffIDs) > 0 && inv.Unpacked[identity.ChainID(image.DiffIDs)]
}

// state says how much of an image the node holds. An empty id matches any.
func (inv Inventory) state(name string, id digest.Digest) (state api.ImageState, detail string) {
	held, ok := inv.Images[name]
	if !ok {
		return api.ImageMissing, "it is not on this node"
	}
	if id != "" && held.ID != "" && held.ID != id {
		return api.ImageDifferent, fmt.Sprintf("its ID is %s, and the release's is %s", held.ID, id)
	}
	if flaw := inv.Flaw(held); flaw != "" {
		return api.ImageIncomplete, flaw
	}
	// The kubelet asks for the image by ID, so that name must not lead to a broken copy.
	if byID, ok := inv.Images[held.ID.String()]; ok && inv.Flaw(byID) != "" {
		return api.ImageIncomplete, "under its ID, " + inv.Flaw(byID)
	}
	return api.ImagePresent, ""
}

func (inv Inventory) has(blob digest.Digest) bool {
	_, ok := inv.Blobs[blob]
	return ok
}

// identity is equal for all names of one image.
func (image NodeImage) identity() digest.Digest {
	if image.ID != "" {
		return image.ID
	}
	return image.Target.Digest
}

// users maps the identity of each image in use to one of its containers.
func (inv Inventory) users() map[digest.Digest]string {
	users := map[digest.Digest]string{}
	for _, container := range inv.Containers {
		if image, ok := inv.Images[container.Image]; ok {
			users[image.identity()] = container.Name
		}
		if container.ImageID != "" {
			users[container.ImageID] = container.Name
		}
	}
	return users
}

func isID(name string) bool { return strings.HasPrefix(name, "sha256:") }

func isTag(name string) bool { return !isID(name) && !strings.Contains(name, "@") }

// Audit lists the wanted images that a node lacks or holds incomplete. An image that the
// repo cannot serve has no known ID, so any whole image of its name passes.
func Audit(wanted Wanted, inv Inventory) api.AuditResult {
	result := api.AuditResult{Faults: []api.AuditFault{}}
	check := func(name string, id digest.Digest) {
		result.Checked++
		if state, detail := inv.state(name, id); state != api.ImagePresent {
			result.Faults = append(result.Faults, api.AuditFault{Name: name, State: state, Detail: detail})
		}
	}
	for _, image := range wanted.Images {
		check(image.Name, image.ID)
	}
	for _, image := range wanted.Unavailable {
		check(image.Name, "")
	}
	return result
}
