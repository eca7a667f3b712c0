//go:build compat && integration

package compat

import (
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestReleasedCleanupPlanRemovesTheSameImages(t *testing.T) {
	t.Parallel()
	eachRelease(t, func(t *testing.T, released, tree version) {
		dir := sampleFolder(t)
		was := newSession(t, released, "isotool", dir)
		server := was.serve("new.iso")
		was.write("plan.json", get(t, server.URL+"/api/v1/cleanup?from=v1.7.1"))

		// The released program stages and pins on both nodes. Each version then cleans up one.
		left := func(v version) facts {
			node := oldNode(t)
			was.succeed("preload --pin --threshold 100 --containerd " + node.Socket + " --repo " + server.URL)
			node.AwaitCRI(t)
			before := len(node.Images(t))
			newSession(t, v, "isotool", dir).succeed("cleanup --plan plan.json --yes --containerd " + node.Socket)
			labels := facts{}
			for name, image := range node.Images(t) {
				labels[name] = strings.Join(slices.Sorted(maps.Keys(image.Labels)), " ")
			}
			require.Less(t, len(labels), before, "nothing was removed")
			return labels
		}
		assert.Equal(t, left(released), left(tree), "the images that are left, and their labels")
	})
}
