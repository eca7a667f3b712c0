package metadata

import (
	// Digests in names are only valid once their hash is linked in.
	_ "crypto/sha256"
	_ "crypto/sha512"
	"fmt"
	"strings"

	"github.com/distribution/reference"
)

// NormalizeName returns the full form of an image name, as containerd stores it:
// "alpine" is "docker.io/library/alpine:latest". A name with both a tag and a digest keeps
// only the digest.
func NormalizeName(name string) (string, error) {
	name = strings.TrimSpace(name)
	// The library would read an image ID as a tag of docker.io/library/sha256.
	if strings.HasPrefix(name, "sha256:") {
		return "", fmt.Errorf("%s is an image ID, not an image name", excerpt(name))
	}
	named, err := reference.ParseDockerRef(name)
	if err != nil {
		if _, lowerErr := reference.ParseDockerRef(strings.ToLower(name)); lowerErr == nil {
			return "", fmt.Errorf("%s is not an image name: a repository must be in lower case", excerpt(name))
		}
		return "", fmt.Errorf("%s is not an image name such as docker.io/rancher/shell:v0.5.0", excerpt(name))
	}
	return named.String(), nil
}

// SplitName splits a normalised name into its repository, with the host, and its tag.
// For a name by digest, the digest takes the tag's place.
func SplitName(name string) (repository, tag string) {
	if repository, digest, ok := strings.Cut(name, "@"); ok {
		repository, _ = SplitName(repository)
		return repository, digest
	}
	if colon := strings.LastIndexByte(name, ':'); colon > strings.LastIndexByte(name, '/') {
		return name[:colon], name[colon+1:]
	}
	return name, ""
}
