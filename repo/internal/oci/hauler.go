package oci

import (
	"slices"
	"strings"

	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/harvester-upgrade-repo/upgrade-repo/metadata"
)

// haulerSuffixes gives cosign's tag suffix for each kind of entry that has one.
var haulerSuffixes = map[string]string{"sigs": ".sig", "atts": ".att", "sboms": ".sbom"}

// haulerKind returns what Hauler says that an entry is, such as "image" or "sigs". Older
// versions wrote cosign's prefix, as `cosign save` does.
func haulerKind(entry ocispec.Descriptor) string {
	for _, prefix := range []string{"dev.hauler/", "dev.cosignproject.cosign/"} {
		if kind, found := strings.CutPrefix(entry.Annotations["kind"], prefix); found {
			kind, _, _ = strings.Cut(kind, "/")
			return kind
		}
	}
	return ""
}

// WithRegistryNames renames the signatures and referrers of a haul. Hauler stores each under the
// name of the image that it belongs to, and gives it its own name only when it pushes it.
func WithRegistryNames(entries []ocispec.Descriptor) []ocispec.Descriptor {
	renamed := slices.Clone(entries)
	for i, entry := range entries {
		name, kind := NameOf(entry), haulerKind(entry)
		if name == "" || kind != "referrers" && haulerSuffixes[kind] == "" {
			continue
		}
		repository, _ := metadata.SplitName(name)
		own := repository + "@" + entry.Digest.String()
		signed := slices.IndexFunc(entries, func(other ocispec.Descriptor) bool {
			return NameOf(other) == name && strings.HasPrefix(haulerKind(other), "image")
		})
		if kind != "referrers" && signed >= 0 {
			own = repository + ":" + ReferrersTag(entries[signed].Digest) + haulerSuffixes[kind]
		}
		renamed[i].Annotations = map[string]string{NameAnnotation: own}
	}
	return renamed
}
