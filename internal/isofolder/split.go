package isofolder

import (
	"os"
	"slices"

	"github.com/harvester-upgrade-repo/upgrade-repo/internal/splitfile"
	"github.com/harvester-upgrade-repo/upgrade-repo/isotool"
)

// beginsSplitISO reports whether path is the lowest part of a split ISO that is not among those
// listed before it. A part that is named after an ISO counts whatever it holds, so that opening
// it can say what is missing. A name such as x00 counts only for the start of an ISO.
func beginsSplitISO(path string, listed []string) bool {
	if _, number := splitfile.Cut(path); number == "" || isPartOf(path, listed) || besideWhole(path, listed) {
		return false
	}
	if _, named := splitfile.ISOName(path); named {
		return true
	}
	if info, err := os.Stat(path); err != nil || !info.Mode().IsRegular() || nearlyISO.MatchString(info.Name()) {
		return false
	}
	return len(splitfile.Parts(path)) > 1 && isotool.IsLocalSource(path)
}

// isPartOf reports whether path is a part of one of the listed split ISOs.
func isPartOf(path string, listed []string) bool {
	prefix, number := splitfile.Cut(path)
	return number != "" && slices.ContainsFunc(listed, func(iso string) bool {
		isoPrefix, isoNumber := splitfile.Cut(iso)
		return isoNumber != "" && isoPrefix == prefix
	})
}

// besideWhole reports whether path is a part of an ISO that is listed whole.
func besideWhole(path string, listed []string) bool {
	whole, named := splitfile.ISOName(path)
	return named && slices.Contains(listed, whole)
}
