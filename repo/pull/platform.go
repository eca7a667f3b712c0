package pull

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/containerd/platforms"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/harvester-upgrade-repo/upgrade-repo/repo/internal/oci"
)

// ParsePlatform parses OS/ARCHITECTURE[/VARIANT]. An architecture alone means Linux, on any machine.
func ParsePlatform(text string) (ocispec.Platform, error) {
	specifier := strings.TrimSpace(text)
	if !strings.Contains(specifier, "/") {
		specifier = "linux/" + specifier
	}
	platform, err := platforms.Parse(specifier)
	if err != nil || platform.Architecture == "linux" {
		return platform, fmt.Errorf("%q is not a platform such as linux/amd64 or linux/arm/v7", text)
	}
	if strings.Count(specifier, "/") == 1 {
		platform.Variant = "" // The library fills in a default.
	}
	return platform, nil
}

// matches takes every variant unless one is asked for, since a node picks the best that its processor runs.
func matches(wanted, offered ocispec.Platform) bool {
	anyVariant := wanted.Variant == ""
	wanted, offered = platforms.Normalize(wanted), platforms.Normalize(offered)
	return wanted.OS == offered.OS && wanted.Architecture == offered.Architecture && (anyVariant || wanted.Variant == offered.Variant)
}

func isWanted(offered *ocispec.Platform, wanted []ocispec.Platform) bool {
	return len(wanted) == 0 || offered == nil || offered.Architecture == "" ||
		slices.ContainsFunc(wanted, func(one ocispec.Platform) bool { return matches(one, *offered) })
}

// choose returns the entries of an index that are for the wanted platforms, with their attestations.
func choose(children []ocispec.Descriptor, wanted []ocispec.Platform) ([]ocispec.Descriptor, error) {
	var chosen []ocispec.Descriptor
	var others []string
	for _, child := range children {
		if isWanted(child.Platform, wanted) {
			chosen = append(chosen, child)
		} else if !oci.IsAttestation(child) {
			others = append(others, describe(child))
		}
	}
	if len(chosen) == 0 && len(others) > 0 {
		return nil, notBuiltFor(others)
	}
	for _, child := range children {
		attests := func(image ocispec.Descriptor) bool {
			return image.Digest.String() == child.Annotations[oci.AttestedAnnotation]
		}
		if !isWanted(child.Platform, wanted) && slices.ContainsFunc(chosen, attests) {
			chosen = append(chosen, child)
		}
	}
	return chosen, nil
}

func notBuiltFor(offered []string) error {
	return fmt.Errorf("%w: it has %s", ErrNoPlatform, strings.Join(offered, ", "))
}

// readPlatform reads the platform of an image that has no index, which only its config states.
func (p *plan) readPlatform(ctx context.Context, t *tree, config ocispec.Descriptor, wanted []ocispec.Platform) error {
	text, err := p.document(ctx, "blobs", config.Digest.String())
	if err != nil {
		return err
	}
	t.blobs[0].Data = text
	var platform ocispec.Platform
	if err := json.Unmarshal(text, &platform); err != nil {
		return fmt.Errorf("its config cannot be read: %w", err)
	}
	if platform.Architecture != "" {
		t.platforms = []string{platforms.Format(platform)}
	}
	if !isWanted(&platform, wanted) {
		return notBuiltFor(t.platforms)
	}
	return nil
}

// missingPlatforms returns the wanted platforms that are not among those taken. An artifact has none, and lacks none.
func missingPlatforms(wanted []ocispec.Platform, taken []string) (missing []string) {
	for _, one := range wanted {
		if len(taken) > 0 && !slices.ContainsFunc(taken, func(text string) bool {
			offered, err := platforms.Parse(text)
			return err == nil && matches(one, offered)
		}) {
			missing = append(missing, platforms.Format(one))
		}
	}
	return missing
}

// describe names an entry of an index by its platform, if it has one.
func describe(child ocispec.Descriptor) string {
	if child.Platform == nil || oci.IsAttestation(child) {
		return child.Digest.String()
	}
	return platforms.Format(*child.Platform)
}
