package rangefile

import (
	"crypto/sha256"
	"encoding/hex"
)

// Stamp condenses the facts that identify a file's content into a short text. Caches are keyed
// by it, so neither this function nor the callers' facts may change.
func Stamp(facts string) string {
	sum := sha256.Sum256([]byte(facts))
	return hex.EncodeToString(sum[:16])
}
