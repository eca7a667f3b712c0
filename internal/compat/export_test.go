//go:build compat && integration

package compat

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/harvester-upgrade-repo/upgrade-repo/repo/repotest"
)

func TestReleasedExportIsServedAsAnExtraAndReplaced(t *testing.T) {
	t.Parallel()
	eachRelease(t, func(t *testing.T, released, tree version) {
		dir := sampleFolder(t)
		was, is := newSession(t, released, "isotool", dir), newSession(t, tree, "isotool", dir)
		v171, _ := repotest.Sample()
		for _, file := range []string{"export.tar", "export.tar.gz", "export.tar.zst"} {
			was.succeed("export old.iso " + file + " --cache-dir released")
			digests := pullAll(t, is.serve("new.iso --extra "+file).URL)
			for _, image := range v171.Images() {
				assert.Equal(t, image.ID().String(), digests[image.Name+" config"], "%s in %s", image.Name, file)
			}
			is.succeed("export old.iso " + file + " rancher/shell")
		}
	})
}
