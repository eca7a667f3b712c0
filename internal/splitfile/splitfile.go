// Package splitfile knows how the parts of a split file are named: FILE.001, FILE.002 and so on,
// or whatever `split -d` makes. It looks at names only, and never into a file.
package splitfile

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
)

// isoPart matches a part that is named after an ISO, such as a.iso.001, a.iso00 or a.iso.part-00.
var isoPart = regexp.MustCompile(`(?i)^(.*\.iso)[._-]?(?:part[._-]?)?(\d+)$`)

// Part returns the name that we give to part number n of path. The first is number 1.
func Part(path string, n int) string { return fmt.Sprintf("%s.%03d", path, n) }

// Cut separates the digits at the end of a path from what precedes them.
func Cut(path string) (prefix, number string) {
	prefix = strings.TrimRight(path, "0123456789")
	return prefix, path[len(prefix):]
}

// ISOName returns the path of the ISO that a part is named after, as a.iso for a.iso.001. A lone
// a.iso.1 is no part: that is what wget calls a second download.
func ISOName(path string) (whole string, isPart bool) {
	match := isoPart.FindStringSubmatch(path)
	if match == nil || match[2][0] != '0' && len(match[2]) == 1 && !HasNeighbour(path) {
		return path, false
	}
	return match[1], true
}

// HasNeighbour reports whether the part before path or the one after it is there.
func HasNeighbour(path string) bool { return isFile(Next(path)) || isFile(Previous(path)) }

// FirstOf returns the lowest part that is named after the ISO at whole, or "" if there is none.
func FirstOf(whole string) string {
	dir, name := filepath.Split(whole)
	entries, _ := os.ReadDir(cmp.Or(dir, "."))
	for _, entry := range entries {
		if iso, isPart := ISOName(dir + entry.Name()); isPart && iso == dir+name {
			return dir + entry.Name()
		}
	}
	return ""
}

// BeginsLettered reports whether path is the first of the parts that split makes without -d.
func BeginsLettered(path string) bool {
	stem, found := strings.CutSuffix(path, "aa")
	return found && isFile(stem+"ab")
}

// Parts returns first and the files that follow it without a gap. Only their content can tell
// whether they belong together.
func Parts(first string) []string {
	parts := []string{first}
	for next := Next(first); isFile(next); next = Next(next) {
		parts = append(parts, next)
	}
	return parts
}

// Next returns the path of the part after path, which need not exist, or "" if path has no number.
func Next(path string) string {
	prefix, number := Cut(path)
	if number == "" {
		return ""
	}
	kept := strings.TrimRight(number, "9")
	zeros := strings.Repeat("0", len(number)-len(kept))
	if kept == "" {
		return prefix + "1" + zeros
	}
	next := prefix + addToLastDigit(kept, 1) + zeros
	// GNU split widens its numbers so that they still sort: 89 is followed by 9000, and 9899 by 990000.
	if strings.HasSuffix(kept, "8") && zeros != "" && !isFile(next) && (isFile(next+"00") || isFile(next+"01")) {
		return next + "00"
	}
	return next
}

// Previous returns the path of the part before path, which need not exist, or "" if there can be none.
func Previous(path string) string {
	prefix, number := Cut(path)
	kept := strings.TrimRight(number, "0")
	if kept == "" {
		return ""
	}
	previous := prefix + addToLastDigit(kept, -1) + strings.Repeat("9", len(number)-len(kept))
	if narrow, widened := strings.CutSuffix(previous, "99"); widened && !isFile(previous) && isFile(narrow) {
		return narrow
	}
	return previous
}

func addToLastDigit(number string, n rune) string {
	last := len(number) - 1
	return number[:last] + string(rune(number[last])+n)
}

func isFile(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.Mode().IsRegular()
}
