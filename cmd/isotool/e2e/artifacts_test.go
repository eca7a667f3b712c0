//go:build integration

package e2e

import (
	"encoding/json"
	"fmt"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/opencontainers/go-digest"
	"github.com/opencontainers/image-spec/identity"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/harvester-upgrade-repo/upgrade-repo/internal/testkit"
	"github.com/harvester-upgrade-repo/upgrade-repo/internal/testkit/harness"
	"github.com/harvester-upgrade-repo/upgrade-repo/internal/testkit/ocilayout"
	"github.com/harvester-upgrade-repo/upgrade-repo/repo/repotest"
)

// withEmptyHome keeps the programs from this machine's credentials and caches.
func withEmptyHome(t *testing.T) {
	home := t.TempDir()
	harness.WriteFile(t, filepath.Join(home, "config.json"), "{}")
	for _, variable := range []string{"HOME", "DOCKER_CONFIG", "XDG_CACHE_HOME", "XDG_CONFIG_HOME"} {
		t.Setenv(variable, home)
	}
}

func runIn(t *testing.T, dir, program string, args ...string) {
	t.Helper()
	cmd := exec.Command(program, args...)
	cmd.Dir = dir
	harness.Output(t, cmd)
}

// discovered returns the artifact types that oras finds attached to a name.
func discovered(t *testing.T, name string, args ...string) (types []string) {
	var found struct{ Manifests, Referrers []ocispec.Descriptor } // oras 1.3 renamed the key.
	require.NoError(t, json.Unmarshal([]byte(harness.Run(t, "oras", append([]string{"discover", "--plain-http", "--format", "json", name}, args...)...)), &found))
	for _, referrer := range append(found.Manifests, found.Referrers...) {
		types = append(types, referrer.ArtifactType)
	}
	return types
}

// mirrorHosts makes the mirror also the fallback server of every registry, so that containerd contacts no other.
func mirrorHosts(t *testing.T, url string) string {
	hosts := t.TempDir()
	harness.WriteFile(t, filepath.Join(hosts, "_default", "hosts.toml"), fmt.Sprintf("server = %q\n[host.%[1]q]\ncapabilities = [\"pull\", \"resolve\"]\n", url))
	return hosts
}

func TestWhatHelmAndOrasPushedIsCarriedAcross(t *testing.T) {
	withEmptyHome(t)
	origin, work, l := harness.DockerRegistry(t), t.TempDir(), ocilayout.New(t)
	layer := repotest.NewLayer(1, 5000)
	index := l.Upload(origin.Address+"/team/app:v1", l.Index(l.Image("arm64", repotest.NewLayer(2, 5000)), l.Image("amd64", layer)))
	signatureTag, signature := l.Signature(index)
	l.Upload(origin.Address+"/team/app:"+signatureTag, signature)
	harness.WriteFile(t, filepath.Join(work, "sbom.json"), `{"packages": []}`)
	runIn(t, work, "oras", "attach", "--plain-http", "--artifact-type", "application/spdx+json", origin.Address+"/team/app:v1", "sbom.json")
	runIn(t, work, "oras", "attach", "--plain-http", "--artifact-type", "example/approval", "--annotation", "by=site", origin.Address+"/team/app:v1")
	runIn(t, work, "helm", "create", "mon")
	runIn(t, work, "helm", "package", "mon")
	runIn(t, work, "helm", "push", "--plain-http", "mon-0.1.0.tgz", "oci://"+origin.Address+"/charts")
	runIn(t, work, "oras", "push", "--plain-http", origin.Address+"/files/mon:v1", "mon", "sbom.json")

	requireCarried := func(t *testing.T, prefix string) {
		got := t.TempDir()
		runIn(t, got, "helm", "pull", "--plain-http", "oci://"+prefix+"/charts/mon")
		runIn(t, got, "oras", "pull", "--plain-http", prefix+"/files/mon:v1")
		harness.Run(t, "diff", "-r", work, got)
		assert.ElementsMatch(t, []string{"application/spdx+json", "example/approval"}, discovered(t, prefix+"/team/app:v1"))
		assert.Equal(t, []string{"application/spdx+json"}, discovered(t, prefix+"/team/app:v1", "--artifact-type", "application/spdx+json"))
		assert.Equal(t, index.Digest.String()+"\n", harness.Run(t, "crane", "digest", prefix+"/team/app:v1"))
		assert.Equal(t, signature.Digest.String()+"\n", harness.Run(t, "crane", "digest", prefix+"/team/app:"+signatureTag))
		harness.Run(t, "skopeo", "--insecure-policy", "copy", "-q", "--all", "--src-tls-verify=false", "docker://"+prefix+"/team/app:v1", "dir:"+t.TempDir())
	}

	site := filepath.Join(t.TempDir(), "site")
	harness.Run(t, harness.Isotool, "pull", site, origin.Address+"/team/app:v1", "oci://"+origin.Address+"/charts/mon:0.1.0", origin.Address+"/files/mon:v1")
	slimLayer, slim := repotest.NewLayer(3, 5000), filepath.Join(t.TempDir(), "slim")
	slimIndex := l.Upload(origin.Address+"/team/slim:v1", l.Index(l.Image("arm64", repotest.NewLayer(4, 5000)), l.Image("amd64", slimLayer)))
	harness.Run(t, harness.Isotool, "pull", slim, origin.Address+"/team/slim:v1", "--platform", "amd64")
	t.Run("skopeo reads the folder", func(t *testing.T) {
		assert.Equal(t, index.Digest, digest.FromString(harness.Run(t, "skopeo", "inspect", "--raw", "oci:"+site+":"+origin.Address+"/team/app:v1")))
	})
	origin.Kill()

	mirror := harness.Serve(t, repotest.SampleISO(), "--extra", site, "--extra", slim)
	t.Run("from the mirror", func(t *testing.T) { requireCarried(t, mirror.Address) })
	harness.EachContainerd(t, func(t *testing.T, node *harness.Containerd) {
		harness.Output(t, pullThrough(t, node, mirrorHosts(t, mirror.URL), origin.Address+"/team/app@"+index.Digest.String()))
		assert.Contains(t, harness.Output(t, node.Ctr("snapshots", "info", layer.DiffID().String())), "Committed")
		pullSlim := pullThrough(t, node, mirrorHosts(t, mirror.URL), origin.Address+"/team/slim@"+slimIndex.Digest.String())
		if strings.Contains(pullSlim.Path, "containerd2") { // That ctr asks for every platform's manifest, as a kubelet does not.
			pullSlim.Args = slices.Insert(pullSlim.Args, len(pullSlim.Args)-1, "--skip-metadata")
		}
		harness.Output(t, pullSlim)
		assert.Contains(t, harness.Output(t, node.Ctr("snapshots", "info", slimLayer.DiffID().String())), "Committed")
	})
	t.Run("from a registry that it was pushed to", func(t *testing.T) {
		target := harness.DockerRegistry(t)
		harness.Run(t, harness.Isotool, "push", site, target.Address+"/site")
		requireCarried(t, target.Address+"/site")
	})
}

func TestHelmPullsTheChartOfAHaul(t *testing.T) {
	withEmptyHome(t)
	haul, target := testkit.Path("testdata/archives/haul.tar.zst"), harness.DockerRegistry(t)
	harness.Run(t, harness.Isotool, "push", haul, target.Address)
	for _, address := range []string{harness.Serve(t, repotest.SampleISO(), "--extra", haul).Address, target.Address} {
		got := t.TempDir()
		runIn(t, got, "helm", "pull", "--plain-http", "oci://"+address+"/hauler/mon", "--version", "1.0.0")
		assert.FileExists(t, filepath.Join(got, "mon-1.0.0.tgz"))
		signed := strings.TrimSpace(harness.Run(t, "crane", "digest", address+"/team/solo:v1"))
		assert.Contains(t, harness.Run(t, "crane", "manifest", address+"/team/solo:"+strings.Replace(signed, ":", "-", 1)+".sig"), "simplesigning")
	}
}

func TestContainerdPullsAndPreloadsAnImageWithAnEmptyLayer(t *testing.T) {
	const reported = "docker.io/rancher/harvester-cluster-repo:v1.6.1"
	extra := testkit.Path("testdata/archives/empty-layer.tar")
	_, release := repotest.Sample()
	for i, layers := range [][]repotest.Layer{{repotest.NewLayer(1, 900), {}}, {{}, repotest.NewLayer(2, 900), {}}} {
		release.Archives[i].Form = []repotest.Form{repotest.FormOCI, repotest.FormLegacy}[i]
		release.Archives[i].Images[0].Layers = layers
	}
	mirror := harness.Serve(t, release.Dir(t), "--extra", extra)
	onEachContainerd(t, release, func(t *testing.T, n testNode) {
		for _, image := range servedImages(t, mirror) {
			if image.Name != reported && image.Name != release.Archives[0].Images[0].Name {
				continue
			}
			var diffIDs []digest.Digest
			for _, layer := range image.Layers {
				diffIDs = append(diffIDs, layer.DiffID)
			}
			harness.Output(t, pullThrough(t, n.Containerd, mirrorHosts(t, mirror.URL), image.Name))
			assert.Contains(t, n.ctr("snapshots", "info", identity.ChainID(diffIDs).String()), "Committed")
		}
		assert.Contains(t, n.Images(t), reported)
		n.preload("--unpack")
		requireUnpacked(t, n.Containerd, release.Archives[1].Images[0])
	})
}
