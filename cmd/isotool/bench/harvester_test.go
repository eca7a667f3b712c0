//go:build bench

package bench

import (
	"fmt"
	"os/exec"
	"path"
	"path/filepath"
	"strings"

	"github.com/harvester-upgrade-repo/upgrade-repo/internal/testkit/harness"
	"github.com/harvester-upgrade-repo/upgrade-repo/metadata"
	"github.com/harvester-upgrade-repo/upgrade-repo/preload/node"
	"github.com/harvester-upgrade-repo/upgrade-repo/repo/api"
)

// harvesterWay is the peer of preload: the two steps of Harvester's own, with the same programs.
type harvesterWay struct {
	// url serves the release's files.
	url      string
	archives []api.Archive
}

// importArchives imports each archive of which the node lacks any name.
func (h harvesterWay) importArchives(into *harness.Containerd) *exec.Cmd {
	var steps []string
	for _, archive := range h.archives {
		if archive.Group != metadata.GroupAgent {
			steps = append(steps, fmt.Sprintf(`
				lacking=$(curl -fsS %[1]s/%[2]s | sort | comm -23 - <(%[4]s images ls -q | sort))
				[ -z "$lacking" ] || curl -fsS %[1]s/%[3]s | zstdcat | %[4]s images import --no-unpack -`,
				h.url, archive.List, archive.Path, strings.Join(into.Ctr().Args, " ")))
		}
	}
	return script(steps)
}

// copyArchives downloads the RKE2 and agent archives that the node lacks, as --host-root does.
func (h harvesterWay) copyArchives(hostRoot string) *exec.Cmd {
	dirs := map[string]string{metadata.GroupRKE2: node.RKE2ImagesDir, metadata.GroupAgent: node.AgentImagesDir}
	var steps []string
	for _, archive := range h.archives {
		if dir, copied := dirs[archive.Group]; copied {
			for _, file := range []string{archive.List, archive.Path} {
				steps = append(steps, fmt.Sprintf("[ -e %[3]s ] || curl -fsS --create-dirs -o %[3]s %[1]s/%[2]s",
					h.url, file, filepath.Join(hostRoot, dir, path.Base(file))))
			}
		}
	}
	return script(steps)
}

func script(steps []string) *exec.Cmd {
	return exec.Command("bash", "-e", "-o", "pipefail", "-c", strings.Join(steps, "\n"))
}
