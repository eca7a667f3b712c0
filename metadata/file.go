// Package metadata reads Harvester's small formats and applies its small rules: the release
// file, the bundle metadata, image lists, Version manifests, checksums and upgrade
// eligibility. Readers take any fs.FS, so an ISO and a directory are alike to them.
package metadata

import (
	"fmt"
	"io/fs"
	"strings"

	"github.com/harvester-upgrade-repo/upgrade-repo/internal/textfile"
)

// MaxDocumentSize bounds a release file, bundle metadata, a Version and a checksum file.
// Real ones are about 1 KB.
const MaxDocumentSize = 1 << 20

// ErrTooLarge reports input that is past one of this package's limits.
var ErrTooLarge = textfile.ErrTooLarge

// ErrNotText reports binary data where text was expected.
var ErrNotText = textfile.ErrNotText

// parseFile reads one small file and puts its name on whatever goes wrong.
func parseFile[T any](fsys fs.FS, name string, limit int64, parse func([]byte) (T, error)) (T, error) {
	var zero T
	file, err := fsys.Open(name)
	if err != nil {
		return zero, err
	}
	defer file.Close()
	data, err := textfile.ReadBytes(file, limit)
	if err != nil {
		return zero, fmt.Errorf("%s: %w", name, err)
	}
	parsed, err := parse(data)
	if err != nil {
		return zero, fmt.Errorf("%s: %w", name, err)
	}
	return parsed, nil
}

// excerpt quotes the start of a piece of input for an error message.
func excerpt(text string) string {
	const most = 140
	if len(text) > most {
		text = strings.ToValidUTF8(text[:most], "") + "..."
	}
	return fmt.Sprintf("%q", text)
}
