//go:build integration

package e2e

import (
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/opencontainers/go-digest"
	"github.com/opencontainers/image-spec/identity"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/harvester-upgrade-repo/upgrade-repo/internal/testkit/harness"
	"github.com/harvester-upgrade-repo/upgrade-repo/metadata"
	"github.com/harvester-upgrade-repo/upgrade-repo/repo"
	"github.com/harvester-upgrade-repo/upgrade-repo/repo/api"
)

// madeISO has make-iso.py fill an ISO with the Go toolchain's files, in layers large enough to splice.
func madeISO(t *testing.T, layout string) harness.Made {
	goroot := strings.TrimSpace(harness.Run(t, "go", "env", "GOROOT"))
	_, made := harness.MakeISOs(t, harness.OpenDir(t), "--layout", layout, "--size-mib", "48", "--images", "6", "--content", filepath.Join(goroot, "src"), filepath.Join(goroot, "pkg"))
	return made
}

func servedImages(t *testing.T, server *harness.Server) []api.Image {
	t.Helper()
	client, err := repo.NewClient(server.URL, nil)
	require.NoError(t, err)
	images, err := client.Images(t.Context())
	require.NoError(t, err)
	require.Empty(t, images.Unavailable)
	return images.Images
}

func TestServingAnISOFromAnOutsideProducer(t *testing.T) {
	for _, layout := range []string{"oci", "legacy", "containerd"} {
		t.Run(layout, func(t *testing.T) {
			made := madeISO(t, layout)
			server := harness.StartServe(t, harness.Unprivileged(harness.ServeCommand(t, made.ISO)))
			t.Run("curl gets what xorriso extracts", func(t *testing.T) { compareWithXorriso(t, made.ISO, server) })
			t.Run("the catalog is the truth", func(t *testing.T) { compareWithTruth(t, made, server) })
			t.Run("replicas agree", func(t *testing.T) { compareReplicas(t, made.ISO, server) })
			t.Run("skopeo and crane copy", func(t *testing.T) { copyEveryImage(t, made, server) })
			t.Run("conformance", func(t *testing.T) { runConformance(t, server) })
			harness.EachContainerd(t, func(t *testing.T, node *harness.Containerd) { pullEveryImage(t, made, server, node) })
		})
	}
}

func compareWithXorriso(t *testing.T, iso string, server *harness.Server) {
	extracted, fetched := t.TempDir(), t.TempDir()
	harness.Run(t, "xorriso", "-osirrox", "on", "-indev", iso, "-extract", "/", extracted)
	args := []string{"--fail", "--silent", "--show-error", "--create-dirs"}
	require.NoError(t, fs.WalkDir(os.DirFS(extracted), ".", func(name string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			args = append(args, "-o", filepath.Join(fetched, name), server.URL+"/harvester-iso/"+strings.Replace(name, "bundle/", "bundle//", 1))
		}
		return err
	}))
	require.Greater(t, len(args), 100)
	harness.Run(t, "curl", args...)
	harness.Run(t, "diff", "-r", extracted, fetched)
}

func compareWithTruth(t *testing.T, made harness.Made, server *harness.Server) {
	served := map[string]harness.TrueImage{}
	for _, image := range servedImages(t, server) {
		described := harness.TrueImage{Archive: image.Archive, Group: image.Group, ID: image.ID}
		for _, layer := range image.Layers {
			described.DiffIDs, described.Sizes = append(described.DiffIDs, layer.DiffID), append(described.Sizes, layer.UnpackedSize)
		}
		served[image.Name] = described
	}
	assert.Equal(t, made.Truth(t), served)
}

func compareReplicas(t *testing.T, iso string, server *harness.Server) {
	for _, cores := range []int{1, runtime.NumCPU() + 5} {
		cmd := harness.ServeCommand(t, iso)
		cmd.Env = append(os.Environ(), fmt.Sprint("GOMAXPROCS=", cores))
		assert.Equal(t, servedImages(t, server), servedImages(t, harness.StartServe(t, cmd)))
	}
	// Repeat the check with a server that reads the ISO from the first server's URL.
	assert.Equal(t, servedImages(t, server), servedImages(t, harness.Serve(t, server.URL+"/iso/"+filepath.Base(iso))))
}

func copyEveryImage(t *testing.T, made harness.Made, server *harness.Server) {
	target := harness.DockerRegistry(t)
	for name, image := range made.Truth(t) {
		from, dir := server.Address+"/"+name, t.TempDir()
		harness.Run(t, "skopeo", "--insecure-policy", "copy", "--src-tls-verify=false", "--dest-decompress", "docker://"+from, "dir:"+dir)
		for _, sum := range append([]digest.Digest{image.ID}, image.DiffIDs...) {
			data, err := os.ReadFile(filepath.Join(dir, sum.Encoded()))
			require.NoError(t, err)
			assert.Equal(t, sum, digest.FromBytes(data))
		}
		harness.Run(t, "crane", "copy", from, target.Address+"/"+name)
		assert.Equal(t, image.ID, digest.FromString(harness.Run(t, "crane", "config", target.Address+"/"+name)))
	}
}

func pullEveryImage(t *testing.T, made harness.Made, server *harness.Server, node *harness.Containerd) {
	hosts := t.TempDir()
	for name, image := range made.Truth(t) {
		// The mirror is also the fallback server, so that no failure can lead to the real registry.
		origin, _, _ := strings.Cut(name, "/")
		harness.WriteFile(t, filepath.Join(hosts, origin, "hosts.toml"),
			fmt.Sprintf("server = %q\n[host.%[1]q]\ncapabilities = [\"pull\", \"resolve\"]\n", server.URL))
		harness.Output(t, node.Ctr(pullArgs(t, node, "--hosts-dir", hosts, "--platform", "linux/amd64", name)...))
		assert.Contains(t, harness.Output(t, node.Ctr("snapshots", "info", identity.ChainID(image.DiffIDs).String())), "Committed")
	}
}

// pullArgs makes a newer ctr pull by itself, as an older one always does, so that it reads --hosts-dir.
func pullArgs(t *testing.T, node *harness.Containerd, args ...string) []string {
	if strings.Contains(harness.Output(t, node.Ctr("images", "pull", "--help")), "--local") {
		args = append([]string{"--local"}, args...)
	}
	return append([]string{"images", "pull"}, args...)
}

func runConformance(t *testing.T, server *harness.Server) {
	image := servedImages(t, server)[0]
	repository, tag := metadata.SplitName(image.Name)
	blobs := []string{image.Config.Digest.String()}
	for _, layer := range image.Layers {
		blobs = append(blobs, layer.Blob.Digest.String(), layer.Original.Digest.String())
	}
	for _, part := range []string{"read-only", "empty", "missing-manifest", "invalid-digest-format"} {
		suite := exec.Command("conformance")
		suite.Env = append(os.Environ(),
			"OCI_REGISTRY="+server.Address, "OCI_TLS=disabled", "OCI_REPO1="+repository, "OCI_RESULTS_DIR="+t.TempDir(),
			"OCI_API_PUSH=false", "OCI_API_REFERRER=false",
			"OCI_API_BLOBS_DELETE=false", "OCI_API_MANIFESTS_DELETE=false", "OCI_API_TAGS_DELETE=false",
			"OCI_RO_DATA_TAGS="+tag, "OCI_RO_DATA_BLOBS="+strings.Join(blobs, " "),
			fmt.Sprintf("OCI_RO_DATA_MANIFESTS=%s %s", image.Manifest.Digest, image.OriginalManifest.Digest),
			"OCI_FILTER_TEST=OCI Conformance Test/"+part)
		// The conformance suite can exit with 0 after a failure, so its output is checked too.
		assert.Contains(t, harness.Output(t, suite), "OCI Conformance Result: Pass", part)
	}
}
