//go:build bench

package bench

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/google/go-containerregistry/pkg/v1/layout"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
	"github.com/stretchr/testify/require"

	"github.com/harvester-upgrade-repo/upgrade-repo/internal/testkit/harness"
	"github.com/harvester-upgrade-repo/upgrade-repo/internal/testkit/ocilayout"
	"github.com/harvester-upgrade-repo/upgrade-repo/repo/repotest"
)

// Both sides write one OCI layout, so skopeo too fetches a shared layer once. Only pull also looks for signatures.
func TestAirGapPull(t *testing.T) {
	t.Setenv("DOCKER_CONFIG", filepath.Dir(harness.WriteFile(t, filepath.Join(t.TempDir(), "config.json"), "{}")))
	origin, seed := harness.DockerRegistry(t, "REGISTRY_LOG_LEVEL=error", "REGISTRY_LOG_ACCESSLOG_DISABLED=true"), uint64(0)
	layer := func(mib int) repotest.Layer {
		seed++
		return repotest.Tar(repotest.File{Path: "data", Data: repotest.Noise(seed, mib<<20)})
	}
	amd64Base, arm64Base := layer(30), layer(30)
	var names []string
	for i := range 12 {
		l, name := ocilayout.New(t), fmt.Sprintf("%s/team/app%d:v1", origin.Address, i)
		l.Upload(name, l.Index(l.Image("amd64", amd64Base, layer(1), layer(5+6*i)), l.Image("arm64", arm64Base, layer(1), layer(5+6*i))))
		names = append(names, name)
	}
	dir, size := filepath.Join(t.TempDir(), "site"), int64(0)
	intoEmptyFolder := func(work func()) func() time.Duration {
		return func() time.Duration {
			require.NoError(t, os.RemoveAll(dir))
			warm(t)
			took := timed(work)
			require.ElementsMatch(t, names, refNames(t, dir))
			size = harness.DiskUse(t, dir)
			return took
		}
	}
	times := medians(3,
		intoEmptyFolder(func() {
			for _, name := range names {
				harness.Run(t, "skopeo", "--insecure-policy", "copy", "-q", "--all", "--preserve-digests", "--src-tls-verify=false", "docker://"+name, "oci:"+dir+":"+name)
			}
		}),
		intoEmptyFolder(func() { harness.Run(t, harness.Isotool, slices.Concat([]string{"pull", dir}, names)...) }),
	)
	peer, ours := times[0].Seconds(), times[1].Seconds()
	report(t, "`pull`", fmt.Sprintf("%.1f s for %d images of %.0f MiB, %.1f times faster than the %.1f s of `skopeo copy --all`", ours, len(names), mib(size), peer/ours, peer),
		"at least 1", ours <= peer)
}

func refNames(t *testing.T, dir string) (names []string) {
	index, err := layout.ImageIndexFromPath(dir)
	require.NoError(t, err)
	manifest, err := index.IndexManifest()
	require.NoError(t, err)
	for _, entry := range manifest.Manifests {
		names = append(names, entry.Annotations[ocispec.AnnotationRefName])
	}
	return names
}
