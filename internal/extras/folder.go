package extras

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/harvester-upgrade-repo/upgrade-repo/repo"
)

var (
	archiveSuffixes = []string{".tar", ".tar.zst", ".tar.gz", ".tgz", ".tzst"}
	// unreadSuffixes are those of the archives that must be unpacked first.
	unreadSuffixes = []string{".xz", ".txz", ".bz2", ".tbz", ".tbz2", ".lz4", ".zip", ".7z"}
)

// Expand is List, but refuses a directory that holds nothing to serve.
func Expand(path string) (paths, warnings []string, err error) {
	if paths, warnings, err = List(path); err != nil || len(paths) > 0 {
		return paths, warnings, err
	}
	advice := "pack a chart with `helm package`"
	if len(warnings) > 0 {
		advice = strings.Join(warnings[:min(len(warnings), 3)], "; ")
	}
	return nil, nil, fmt.Errorf("%s holds no OCI layout and no file ending in %s; %s", path, strings.Join(archiveSuffixes, ", "), advice)
}

// List returns the archives, OCI layouts and charts in a directory, and a warning for everything
// else in it. A file or an OCI layout is returned as it is.
func List(path string) (paths, warnings []string, err error) {
	info, err := os.Stat(path)
	if err != nil {
		return nil, nil, fmt.Errorf("%w; give an image archive, an OCI layout, a Helm chart or a directory of those", err)
	}
	if !info.IsDir() || repo.IsLayout(path) {
		return []string{path}, insideLayout(path), nil
	}
	entries, err := os.ReadDir(path)
	if err != nil {
		return nil, nil, err
	}
	for _, entry := range entries {
		child := filepath.Join(path, entry.Name())
		if reason := whySkipped(child); reason != "" {
			warnings = append(warnings, child+" is skipped: "+reason)
		} else {
			paths, warnings = append(paths, child), append(warnings, insideLayout(child)...)
		}
	}
	return paths, warnings, nil
}

// insideLayout returns a warning for each extra that has been put into the OCI layout at path.
func insideLayout(path string) (warnings []string) {
	if !repo.IsLayout(path) {
		return nil
	}
	entries, _ := os.ReadDir(path) // Opening the layout reports why it cannot be read.
	for _, entry := range entries {
		child := filepath.Join(path, entry.Name())
		if !strings.HasPrefix(entry.Name(), ".") && (IsExtra(child) || endsIn(child, unreadSuffixes)) {
			warnings = append(warnings, child+" is skipped: it lies inside an OCI layout; move it out, and give it as an extra of its own")
		}
	}
	return warnings
}

func endsIn(path string, suffixes []string) bool {
	name := strings.ToLower(filepath.Base(path))
	return slices.ContainsFunc(suffixes, func(suffix string) bool { return strings.HasSuffix(name, suffix) })
}

// whySkipped is empty for an entry that is served. It goes by the name and not by the content,
// so that a copy in progress, such as app.tar.part, is not served as a damaged archive.
func whySkipped(path string) string {
	info, err := os.Stat(path)
	switch {
	case strings.HasPrefix(filepath.Base(path), "."):
		return "it is hidden"
	case repo.IsLayout(path):
		return ""
	case err == nil && info.IsDir():
		return "it is a folder and no OCI layout; give it as an extra of its own, or pack a chart with `helm package`"
	case endsIn(path, archiveSuffixes):
		return ""
	case endsIn(path, unreadSuffixes):
		return "only gzip and zstd are read; unpack it to a .tar"
	}
	return "its name does not end in " + strings.Join(archiveSuffixes, ", ")
}
