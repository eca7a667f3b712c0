package preload

import (
	"fmt"
	"strings"

	"github.com/opencontainers/go-digest"
	"github.com/opencontainers/image-spec/identity"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/harvester-upgrade-repo/upgrade-repo/metadata"
	"github.com/harvester-upgrade-repo/upgrade-repo/preload/internal/set"
	"github.com/harvester-upgrade-repo/upgrade-repo/repo/api"
)

// Inventory is what a node's containerd holds at one moment.
type Inventory struct {
	// Images has an entry for each name: tags, "repository@digest" names and IDs.
	Images map[string]NodeImage
	// Blobs gives the size of everything in the content store.
	Blobs map[digest.Digest]int64
	// Damaged holds the blobs whose files were found short, gone or altered. They are not in Blobs.
	Damaged map[digest.Digest]bool
	// Partial gives the bytes that an earlier run stored of the blobs it did not finish.
	Partial map[digest.Digest]int64
	// Unpacked holds the chain IDs of the snapshots.
	Unpacked   map[digest.Digest]bool
	Containers []Container
}

// NodeImage is one image name on a node and the content that it refers to.
type NodeImage struct {
	Name   string
	Target ocispec.Descriptor
	// ID is the digest of the config, or "" when the manifest cannot be read.
	ID     digest.Digest
	Layers []ocispec.Descriptor
	// DiffIDs matches Layers one to one, or is empty when the config cannot be read.
	DiffIDs []digest.Digest
	// PinnedByOthers reports a pin that someone else set, which stays when ours is released.
	PinnedByOthers bool
	// PinnedByUs reports our own label, even if the pin that it marks was lost.
	PinnedByUs bool
	// Manifests holds the digests of the entries of the image's index, if it has one.
	Manifests []digest.Digest
}

// Container is a container or sandbox on a node, running or not.
type Container struct {
	// Name identifies the container in messages.
	Name string
	// Image is the name that it was created from. ImageID, if known, is the ID that the name had then.
	Image   string
	ImageID digest.Digest
}

// Flaw says what an image on the node lacks, or returns "".
func (inv Inventory) Flaw(image NodeImage) string {
	if image.ID == "" {
		return "its manifest is missing or unreadable"
	}
	if !inv.hasBlob(image.ID) || len(image.DiffIDs) != len(image.Layers) {
		return "its config is missing or unreadable"
	}
	if damaged := inv.countDamaged(image); damaged > 0 {
		return fmt.Sprintf("the node's copy of %d of its %d layers is damaged", damaged, len(image.Layers))
	}
	lacking := 0
	for _, layer := range image.Layers {
		if !inv.hasBlob(layer.Digest) {
			lacking++
		}
	}
	if lacking > 0 {
		return fmt.Sprintf("it lacks %d of %d layers", lacking, len(image.Layers))
	}
	return ""
}

func (inv Inventory) countDamaged(image NodeImage) (n int) {
	for _, layer := range image.Layers {
		if inv.Damaged[layer.Digest] {
			n++
		}
	}
	return n
}

// CanRun reports whether a container can start from an image without a pull. That is true of a
// complete image, and of an unpacked one, whose layers a pull may never have stored.
func (inv Inventory) CanRun(image NodeImage) bool {
	return inv.Flaw(image) == "" || len(image.DiffIDs) > 0 && inv.Unpacked[identity.ChainID(image.DiffIDs)]
}

// state says how much of an image the node holds. An empty id matches any.
func (inv Inventory) state(name string, id digest.Digest) (state api.ImageState, detail string) {
	onNode, ok := inv.Images[name]
	if !ok {
		return api.ImageMissing, "it is not on this node"
	}
	if id != "" && onNode.ID != "" && onNode.ID != id {
		return api.ImageDifferent, fmt.Sprintf("its ID is %s, and the release's is %s", onNode.ID, id)
	}
	if flaw := inv.Flaw(onNode); flaw != "" {
		return api.ImageIncomplete, flaw
	}
	// The kubelet asks for the image by ID, so that name must not lead to a broken copy.
	if byID, ok := inv.Images[onNode.ID.String()]; ok && inv.Flaw(byID) != "" {
		return api.ImageIncomplete, "under its ID, " + inv.Flaw(byID)
	}
	return api.ImagePresent, ""
}

func (inv Inventory) hasBlob(blob digest.Digest) bool {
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

// digests returns every digest by which the image can be named.
func (image NodeImage) digests() []string {
	digests := []string{image.identity().String(), image.Target.Digest.String()}
	for _, manifest := range image.Manifests {
		digests = append(digests, manifest.String())
	}
	if isID(image.Name) {
		digests = append(digests, image.Name)
	} else if _, named, ok := strings.Cut(image.Name, "@"); ok {
		digests = append(digests, named)
	}
	return digests
}

// NamesInUse returns, sorted, every name of the images that have a container on the node.
func (inv Inventory) NamesInUse() []string {
	var names []string
	for _, container := range inv.Containers {
		names = append(names, container.Image)
	}
	containers := inv.containerByImage()
	for name, image := range inv.Images {
		if _, used := containers[image.identity()]; used {
			names = append(names, name)
		}
	}
	return set.SortedUnique(names)
}

// containerByImage maps the identity of each image in use to one of its containers.
func (inv Inventory) containerByImage() map[digest.Digest]string {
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

func repositoryOf(name string) string {
	repository, _ := metadata.SplitName(name)
	return repository
}

func isID(name string) bool { return strings.HasPrefix(name, "sha256:") }

func isTag(name string) bool { return !isID(name) && !strings.Contains(name, "@") }
