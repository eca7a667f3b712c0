package oci

import (
	"cmp"
	"regexp"
	"strings"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
)

// Annotations of the entries in a layout's index.json.
const (
	// NameAnnotation holds the full name, as containerd writes it.
	NameAnnotation = "io.containerd.image.name"
	// PulledAnnotation marks an entry that is byte for byte what a registry answered for its name.
	PulledAnnotation = "io.harvesterhci.upgrade-repo.pulled"
)

// AttestedAnnotation names, in an index, the image that one of BuildKit's attestations describes.
const AttestedAnnotation = "vnd.docker.reference.digest"

// CosignSuffixes end the tags of cosign's signatures, attestations and SBOMs.
var CosignSuffixes = []string{".sig", ".att", ".sbom"}

// NameOf returns the name of an entry in index.json, or "" if it has none.
func NameOf(entry ocispec.Descriptor) string {
	// Docker puts only the tag in the OCI annotation; skopeo puts the whole name there.
	if reference := entry.Annotations[ocispec.AnnotationRefName]; strings.ContainsAny(reference, "/:") {
		return cmp.Or(entry.Annotations[NameAnnotation], reference)
	}
	return entry.Annotations[NameAnnotation]
}

// ReferrersTag is the tag that lists a manifest's referrers in a registry without the referrers
// API. With one of CosignSuffixes it is the tag that cosign looks for.
func ReferrersTag(subject digest.Digest) string {
	return strings.Replace(subject.String(), ":", "-", 1)
}

var attachedTag = regexp.MustCompile(`^sha256-([0-9a-f]{64})(\.\w+)?$`)

// SubjectOfTag returns the manifest that a tag is named after, or "" for an ordinary tag.
func SubjectOfTag(tag string) digest.Digest {
	if match := attachedTag.FindStringSubmatch(tag); match != nil {
		return digest.NewDigestFromEncoded(digest.SHA256, match[1])
	}
	return ""
}
