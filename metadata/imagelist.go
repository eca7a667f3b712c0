package metadata

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path"
	"slices"
	"strings"

	"github.com/harvester-upgrade-repo/upgrade-repo/internal/textfile"
)

// Limits on an image list. Real ones have about 110 names in 6 KB.
const (
	MaxImageListSize  = 16 << 20
	maxImageListNames = 100_000
)

// ListArchiveDir holds a directory with one image list for each earlier version.
const ListArchiveDir = "bundle/harvester/images-lists-archive"

const (
	archivedListName = "image_list_all.txt"
	// currentListDir is never read: a race in Harvester's build can leave its list empty.
	currentListDir = "current"
)

// ErrVersionNotListed reports an earlier version for which an ISO has no image list.
var ErrVersionNotListed = errors.New("no image list")

// ParseImageList returns the normalised names in a list, in order and once each. It skips
// blank lines and comments that start with # or //. Any other line that is no image name
// is an error that gives its number.
func ParseImageList(r io.Reader) ([]string, error) { return ParseList(r, NormalizeName) }

// ParseList is ParseImageList with another function in the place of NormalizeName.
func ParseList(r io.Reader, normalize func(string) (string, error)) ([]string, error) {
	data, err := textfile.ReadBytes(r, MaxImageListSize)
	if err != nil {
		return nil, err
	}
	return parseList(data, normalize)
}

// ReadImageList is ParseImageList for a file.
func ReadImageList(fsys fs.FS, name string) ([]string, error) {
	return parseFile(fsys, name, MaxImageListSize, func(data []byte) ([]string, error) { return parseList(data, NormalizeName) })
}

func parseList(data []byte, normalize func(string) (string, error)) ([]string, error) {
	text, err := textfile.Decode(data)
	if err != nil {
		return nil, err
	}
	names := []string{}
	seen := map[string]bool{}
	number, count := 0, 0
	for line := range strings.Lines(text) {
		number++
		if line = stripComment(line); line == "" {
			continue
		}
		if count++; count > maxImageListNames {
			return nil, fmt.Errorf("line %d: %w: the limit is %d names; check that it is the right file", number, ErrTooLarge, maxImageListNames)
		}
		name, err := normalize(line)
		if err != nil {
			return nil, fmt.Errorf("line %d: %w; give one name a line, or start the line with #", number, err)
		}
		if !seen[name] {
			seen[name] = true
			names = append(names, name)
		}
	}
	return names, nil
}

// stripComment takes "//" for a comment only after white space, so that a URL is reported as
// an error and is not read as the image "https".
func stripComment(line string) string {
	line, _, _ = strings.Cut(line, "#")
	line = " " + strings.ReplaceAll(line, "\t", " ")
	line, _, _ = strings.Cut(line, " //")
	return strings.TrimSpace(line)
}

// ListedVersions returns the earlier versions whose image lists an ISO carries, oldest first.
func ListedVersions(fsys fs.FS) ([]string, error) {
	entries, err := fs.ReadDir(fsys, ListArchiveDir)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	versions := []string{}
	for _, entry := range entries {
		if entry.Name() == currentListDir || entry.Type().IsRegular() {
			continue
		}
		_, err := fs.Stat(fsys, path.Join(ListArchiveDir, entry.Name(), archivedListName))
		if err == nil {
			versions = append(versions, entry.Name())
		} else if !errors.Is(err, fs.ErrNotExist) {
			return nil, err
		}
	}
	slices.SortFunc(versions, CompareVersions)
	return versions, nil
}

// ReadListedVersion returns the images of an earlier version, named with or without its
// "v". A version that the ISO does not list is ErrVersionNotListed.
func ReadListedVersion(fsys fs.FS, version string) ([]string, error) {
	versions, err := ListedVersions(fsys)
	if err != nil {
		return nil, err
	}
	for _, listed := range versions {
		if SameVersion(listed, version) {
			return ReadImageList(fsys, path.Join(ListArchiveDir, listed, archivedListName))
		}
	}
	has := "none"
	if len(versions) > 0 {
		has = strings.Join(versions, ", ")
	}
	return nil, fmt.Errorf("%w for version %s in this ISO (it lists %s); give that version's ISO or a list file in its place",
		ErrVersionNotListed, excerpt(version), has)
}
