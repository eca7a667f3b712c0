package kube

import (
	"crypto/sha256"
	"encoding/hex"
	"strings"
)

const maxNameLength = 63

// Name joins parts into a name of at most 63 characters. A longer name is cut and ends in
// a hash, by the same rule that Rancher's and Harvester's controllers use.
func Name(parts ...string) string {
	name := strings.Join(parts, "-")
	if len(name) <= maxNameLength {
		return name
	}
	sum := sha256.Sum256([]byte(name))
	kept := 56
	if c := name[kept]; 'a' <= c && c <= 'z' || '0' <= c && c <= '9' {
		kept++
	}
	return name[:kept] + "-" + hex.EncodeToString(sum[:])[:maxNameLength-kept-1]
}

// Shorten fits a message into a field of limit bytes. It cuts out the middle, because the
// cause is at the start and the last lines of a log are at the end.
func Shorten(message string, limit int) string {
	const gap = " [...] "
	if len(message) > limit {
		half := (limit - len(gap)) / 2
		message = message[:half] + gap + message[len(message)-half:]
	}
	return strings.ToValidUTF8(message, "")
}
