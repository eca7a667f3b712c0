package keep

import (
	"maps"
	"slices"
	"strings"

	"github.com/harvester-upgrade-repo/upgrade-repo/metadata"
)

// Node indexes a node's image names by the ways in which a Name can refer to them.
type Node struct {
	byRepository, byDigest map[string][]string
	sortedDigests          []string
}

// NewNode takes the digests that identify the image of each name on a node.
func NewNode(digestsByName map[string][]string) Node {
	node := Node{byRepository: map[string][]string{}, byDigest: map[string][]string{}}
	for name, digests := range digestsByName {
		repository, _ := metadata.SplitName(name)
		node.byRepository[repository] = append(node.byRepository[repository], name)
		for _, digest := range digests {
			node.byDigest[digest] = append(node.byDigest[digest], name)
		}
	}
	node.sortedDigests = slices.Sorted(maps.Keys(node.byDigest))
	return node
}

// Matches returns the names on the node that a Name refers to. A digest counts in any repository.
func (node Node) Matches(n Name) []string {
	var names []string
	for _, name := range node.byRepository[n.Repository] {
		if n.matchesName(name) {
			names = append(names, name)
		}
	}
	if n.Digest == "" {
		return names
	}
	first, _ := slices.BinarySearch(node.sortedDigests, n.Digest)
	for _, digest := range node.sortedDigests[first:] {
		if !strings.HasPrefix(digest, n.Digest) {
			break
		}
		names = append(names, node.byDigest[digest]...)
	}
	return names
}

// Possible returns the names that a "repository@digest" with no match could still mean. One
// image has different manifests in a registry, in an ISO and from node to node, so such a
// digest rules out none of the repository's images.
func (node Node) Possible(n Name) []string {
	if n.Tag != "" || n.allTags {
		return nil
	}
	return node.byRepository[n.Repository]
}
