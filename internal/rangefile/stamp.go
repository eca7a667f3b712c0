package rangefile

import (
	"crypto/sha256"
	"encoding/hex"
	"io/fs"
)

// Stamp condenses the facts that identify a file's content into a short text. Caches are keyed
// by it, so neither this function nor the callers' facts may change.
func Stamp(facts string) string {
	sum := sha256.Sum256([]byte(facts))
	return hex.EncodeToString(sum[:16])
}

// Revised is a Cursor that can tell of every write to its storage.
type Revised interface {
	// Revision returns a number that differs after any write. It may differ without one.
	Revision() (revision int64, known bool)
}

// RevisionOf returns the revision of the storage under a file, if that is a File on a Revised cursor.
func RevisionOf(file fs.File) (revision int64, known bool) {
	if f, ok := file.(*File); ok {
		if cursor, ok := f.cursor.(Revised); ok {
			return cursor.Revision()
		}
	}
	return 0, false
}
