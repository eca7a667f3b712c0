// Command isotool reads a Harvester ISO without mounting it, serves it as an upgrade
// repository and an OCI registry, and loads and cleans up a node's images.
package main

import (
	"os"
	"runtime/debug"

	"github.com/harvester-upgrade-repo/upgrade-repo/cmd/internal/cli"
)

// heapTarget makes the collector work harder before garbage outgrows a small pod. What is
// in use stays below it by design; GOMEMLIMIT overrides it.
const heapTarget = 288 << 20

func main() {
	if os.Getenv("GOMEMLIMIT") == "" {
		debug.SetMemoryLimit(heapTarget)
	}
	cli.Main(newRootCommand())
}
