//go:build linux

package node

import (
	"fmt"
	"os"
	"slices"
	"strings"
)

// checkedRecord has the stamps of the staged archives that were decoded to their end. It
// spares a loaded node that work on every run; losing it costs one more decoding.
const checkedRecord = "/var/lib/rancher/rke2/agent/isotool-checked"

// stamp changes when the archive's file is written to. It is "" when there is no file.
func (a *stagedArchive) stamp() string {
	info, err := os.Stat(a.file)
	if err != nil {
		return ""
	}
	return fmt.Sprintf("%s %d %d", a.Path, info.Size(), info.ModTime().UnixNano())
}

func (a *stagedArchive) wasChecked() bool {
	stamps, err := os.ReadFile(a.checkedFile)
	stamp := a.stamp()
	return err == nil && stamp != "" && slices.Contains(strings.Split(string(stamps), "\n"), stamp)
}

func noteChecked(staged []*stagedArchive) error {
	if len(staged) == 0 {
		return nil
	}
	var stamps strings.Builder
	for _, archive := range staged {
		stamps.WriteString(archive.stamp() + "\n")
	}
	return writeAtomically(staged[0].checkedFile, []byte(stamps.String()))
}
