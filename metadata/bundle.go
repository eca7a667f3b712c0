package metadata

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/harvester-upgrade-repo/upgrade-repo/internal/yamlerr"
)

// BundlePath is the bundle metadata's place on an ISO.
const BundlePath = "bundle/metadata.yaml"

// maxBundleEntries bounds the archives of one release. Real ones have six or seven.
const maxBundleEntries = 1000

// The groups of the bundle metadata.
const (
	// GroupCommon images are loaded into containerd.
	GroupCommon = "common"
	// GroupRKE2 images are loaded into containerd, and their archives are copied for RKE2.
	GroupRKE2 = "rke2"
	// GroupAgent archives are copied for Rancher's system agent and never loaded.
	GroupAgent = "agent"
)

// Bundle is the content of bundle/metadata.yaml.
type Bundle struct {
	// Entries holds common, rke2 and agent in that order, then any other groups by name.
	// Within a group the file's order is kept.
	Entries []BundleEntry
}

// BundleEntry is one image archive and its list, as clean paths from the ISO's root.
type BundleEntry struct {
	Group   string
	Archive string
	List    string
}

// ReadBundle reads the bundle metadata of the ISO at the root of fsys.
func ReadBundle(fsys fs.FS) (Bundle, error) {
	return parseFile(fsys, BundlePath, MaxDocumentSize, ParseBundle)
}

// ParseBundle parses bundle/metadata.yaml.
func ParseBundle(data []byte) (Bundle, error) {
	root, err := parseMapping(data)
	if err != nil {
		return Bundle{}, err
	}
	var document struct {
		Images map[string][]struct{ List, Archive string }
	}
	if err := root.Decode(&document); err != nil {
		return Bundle{}, yamlerr.OneLine(err)
	}
	var bundle Bundle
	for _, group := range groupOrder(slices.Sorted(maps.Keys(document.Images))) {
		for i, item := range document.Images[group] {
			entry := BundleEntry{Group: group}
			if entry.Archive, err = bundlePath(item.Archive); err != nil {
				return Bundle{}, fmt.Errorf("images.%s[%d].archive: %w", group, i, err)
			}
			if entry.List, err = bundlePath(item.List); err != nil {
				return Bundle{}, fmt.Errorf("images.%s[%d].list: %w", group, i, err)
			}
			if !slices.Contains(bundle.Entries, entry) {
				bundle.Entries = append(bundle.Entries, entry)
			}
			if len(bundle.Entries) > maxBundleEntries {
				return Bundle{}, fmt.Errorf("%w: the limit is %d archives", ErrTooLarge, maxBundleEntries)
			}
		}
	}
	if len(bundle.Entries) == 0 {
		return Bundle{}, errors.New(`no archives under the key "images"; check that it is Harvester's bundle metadata`)
	}
	return bundle, nil
}

func groupOrder(groups []string) []string {
	known := []string{GroupCommon, GroupRKE2, GroupAgent}
	return append(known, slices.DeleteFunc(groups, func(group string) bool { return slices.Contains(known, group) })...)
}

// bundlePath resolves a value that is relative to bundle/ although it starts with a slash.
func bundlePath(value string) (string, error) {
	resolved := path.Join("bundle", strings.TrimSpace(value))
	if !strings.HasPrefix(resolved, "bundle/") || !fs.ValidPath(resolved) {
		return "", fmt.Errorf("%s does not name a file inside bundle/", excerpt(value))
	}
	return resolved, nil
}

// The multus archive says amd64 on arm64 too, so only RKE2's core archive counts.
var coreArchive = regexp.MustCompile(`^rke2-images\.linux-([a-z0-9]+)[-.]`)

// Architecture is "amd64" or "arm64", or "" when the bundle does not tell, as on a net-install ISO.
func (b Bundle) Architecture() string {
	for _, entry := range b.Entries {
		if match := coreArchive.FindStringSubmatch(path.Base(entry.Archive)); match != nil {
			return match[1]
		}
	}
	return ""
}

// NetInstall reports a bundle that holds the repo image and nothing else. Such an ISO has
// the same release file as the full one, but a cluster cannot upgrade from it.
func (b Bundle) NetInstall() bool {
	for _, entry := range b.Entries {
		if entry.Group != GroupCommon || !strings.HasPrefix(path.Base(entry.Archive), "harvester-repo-images") {
			return false
		}
	}
	return len(b.Entries) > 0
}
