//go:build linux

package stage

import (
	"fmt"
	"os"
	"slices"
	"strings"
)

// verifiedRecordPath lists the fingerprints of the archives that were decoded to their end, so
// that later runs need not decode them again. If the file is lost, they are decoded once more.
const verifiedRecordPath = "/var/lib/rancher/rke2/agent/isotool-checked"

// fingerprint changes when the archive's file is written to. It is "" when there is no file.
func (a *archive) fingerprint() string {
	info, err := os.Stat(a.file)
	if err != nil {
		return ""
	}
	return fmt.Sprintf("%s %d %d", a.Path, info.Size(), info.ModTime().UnixNano())
}

func wasVerified(record string, a *archive) bool {
	lines, err := os.ReadFile(record)
	fingerprint := a.fingerprint()
	return err == nil && fingerprint != "" && slices.Contains(strings.Split(string(lines), "\n"), fingerprint)
}

func recordVerified(record string, archives []*archive) error {
	var lines strings.Builder
	for _, a := range archives {
		lines.WriteString(a.fingerprint() + "\n")
	}
	return writeAtomically(record, []byte(lines.String()))
}
