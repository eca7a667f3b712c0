package fetch

import (
	"bytes"
	"context"
	"fmt"
	"net/http"
	"regexp"
	"strings"

	"github.com/harvester-upgrade-repo/upgrade-repo/internal/splitfile"
	"github.com/harvester-upgrade-repo/upgrade-repo/internal/textfile"
	"github.com/harvester-upgrade-repo/upgrade-repo/isotool/httpio"
	"github.com/harvester-upgrade-repo/upgrade-repo/metadata"
)

// ChecksumError reports a value or file that gives no SHA-512 for the ISO. A failure to download
// a checksum file is not a ChecksumError, since the value may well be right.
type ChecksumError struct{ Err error }

func (e *ChecksumError) Error() string { return e.Err.Error() }
func (e *ChecksumError) Unwrap() error { return e.Err }

// Checksums holds the SHA-512 sums that a user gave, for one ISO or several. The zero value holds none.
type Checksums struct {
	origin string
	text   string
}

var sha512Digits = regexp.MustCompile(`[[:xdigit:]]{128}`)

// ParseChecksum returns the Checksums for one SHA-512 in hex, which then counts for any ISO.
func ParseChecksum(hex string) (Checksums, error) {
	sum, err := metadata.ParseSHA512(hex)
	if err != nil {
		return Checksums{}, &ChecksumError{err}
	}
	return Checksums{origin: "the checksum", text: sum}, nil
}

// LoadChecksums reads value as a SHA-512 in hex, or else as the path or URL of a checksum file or
// version.yaml. An empty value is a *ChecksumError, since it is most likely an unset shell
// variable and must not turn verification off.
func LoadChecksums(ctx context.Context, client *http.Client, value string) (Checksums, error) {
	sums, notHex := ParseChecksum(value)
	if notHex == nil {
		return sums, nil
	}
	data, err := readDocument(ctx, client, value)
	switch {
	case err == nil:
		return parseChecksumFile(httpio.RedactURL(value), data)
	case httpio.IsURL(value):
		return Checksums{}, err
	case strings.ContainsAny(value, `./\`): // It was meant as a path.
		return Checksums{}, &ChecksumError{err}
	}
	return Checksums{}, notHex
}

func parseChecksumFile(origin string, data []byte) (Checksums, error) {
	text, err := textfile.Read(bytes.NewReader(data), metadata.MaxDocumentSize)
	if err != nil {
		return Checksums{}, &ChecksumError{fmt.Errorf("%s: %w", origin, err)}
	}
	sums := Checksums{origin: origin, text: text}
	// A file without any sum is wrong for every ISO, so it is refused before the ISO's name is known.
	if !sha512Digits.MatchString(text) {
		_, err = sums.For("")
	}
	return sums, err
}

// For returns the lower-case sum for the ISO at a path or URL, chosen by its file name, which
// for a.iso.001 is a.iso. It returns "" for the zero Checksums, and a *ChecksumError if no sum is that ISO's.
func (c Checksums) For(isoLocation string) (string, error) {
	if c.origin == "" {
		return "", nil
	}
	if !httpio.IsURL(isoLocation) {
		isoLocation, _ = splitfile.ISOName(isoLocation)
	}
	sum, err := metadata.ParseChecksumFile([]byte(c.text), FileName(isoLocation))
	if err != nil {
		return "", &ChecksumError{fmt.Errorf("%s: %w", c.origin, err)}
	}
	return sum, nil
}
