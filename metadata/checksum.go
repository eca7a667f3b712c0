package metadata

import (
	"crypto/sha512"
	"errors"
	"fmt"
	"regexp"
	"strings"

	"github.com/harvester-upgrade-repo/upgrade-repo/internal/textfile"
)

const sha512Digits = 2 * sha512.Size

var (
	hexDigits   = regexp.MustCompile(`^[0-9a-fA-F]+$`)
	gnuSumLine  = regexp.MustCompile(`^\\?([0-9a-fA-F]{32,})(?:\s+\*?(.*))?$`)
	bsdSumLine  = regexp.MustCompile(`^SHA(?:2-)?512 ?\((.*)\) ?= ?([0-9a-fA-F]+)$`)
	versionKind = regexp.MustCompile(`(?m)(?:^|[\s{,])["']?kind["']?\s*:`)
)

// ParseSHA512 returns a SHA-512, given as hex in either case and perhaps after "sha512:",
// in lower case.
func ParseSHA512(text string) (string, error) {
	sum := strings.TrimPrefix(strings.ToLower(strings.TrimSpace(text)), "sha512:")
	switch {
	case !hexDigits.MatchString(sum):
		return "", fmt.Errorf("%s is not a SHA-512; give %d hex digits", excerpt(text), sha512Digits)
	case len(sum) == sha512Digits/2:
		return "", fmt.Errorf("the checksum has %d hex digits, as a SHA-256 does; give the SHA-512, which has %d", len(sum), sha512Digits)
	case len(sum) != sha512Digits:
		return "", fmt.Errorf("the checksum has %d hex digits and a SHA-512 has %d; copy it again", len(sum), sha512Digits)
	}
	return sum, nil
}

// ParseChecksumFile returns the SHA-512 that a file gives for the ISO called isoName, in
// lower case. The file is a version.yaml, a bare sum, or the output of sha512sum.
//
// Among several sums the one whose file name is exactly isoName counts, since a release's
// file also lists the net-install ISO. A file's only sum counts under any name, so that an
// ISO can be renamed.
func ParseChecksumFile(data []byte, isoName string) (string, error) {
	if err := textfile.CheckSize(data, MaxDocumentSize); err != nil {
		return "", err
	}
	text, err := textfile.Decode(data)
	if err != nil {
		return "", err
	}
	if versionKind.MatchString(text) {
		version, err := ParseVersion(data)
		if err == nil && version.ISOChecksum == "" {
			err = errors.New("spec.isoChecksum is empty; give the release's .sha512 file or the sum itself")
		}
		return version.ISOChecksum, err
	}
	sums, err := parseSumLines(text)
	if err != nil {
		return "", err
	}
	return chooseSum(sums, baseName(isoName))
}

type sumLine struct{ sum, name string }

func parseSumLines(text string) ([]sumLine, error) {
	var sums []sumLine
	number := 0
	for line := range strings.Lines(text) {
		number++
		if line = strings.TrimSpace(line); line == "" || line[0] == '#' {
			continue
		}
		sum, name := line, ""
		if match := gnuSumLine.FindStringSubmatch(line); match != nil {
			sum, name = match[1], match[2]
		} else if match := bsdSumLine.FindStringSubmatch(line); match != nil {
			sum, name = match[2], match[1]
		}
		sum, err := ParseSHA512(sum)
		if err != nil {
			return nil, fmt.Errorf("line %d: %w", number, err)
		}
		sums = append(sums, sumLine{sum: sum, name: baseName(name)})
	}
	return sums, nil
}

func chooseSum(sums []sumLine, isoName string) (string, error) {
	switch len(sums) {
	case 0:
		return "", errors.New("the file holds no checksum; download it again")
	case 1:
		return sums[0].sum, nil
	}
	var found string
	var names []string
	for _, line := range sums {
		names = append(names, line.name)
		if line.name != isoName {
			continue
		}
		if found != "" && found != line.sum {
			return "", fmt.Errorf("two different checksums for %s; keep the right one", excerpt(isoName))
		}
		found = line.sum
	}
	if found == "" {
		return "", fmt.Errorf("no checksum for %s, only for %s; give the ISO its published name, or give the sum itself",
			excerpt(isoName), excerpt(strings.Join(names, ", ")))
	}
	return found, nil
}

// baseName drops the directories of a Unix or Windows path.
func baseName(name string) string { return name[strings.LastIndexAny(name, `/\`)+1:] }
