//go:build cluster

package clustertest

import (
	"crypto/sha512"
	"fmt"
	"hash/crc32"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/Masterminds/semver/v3"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
	"github.com/stretchr/testify/require"

	"github.com/harvester-upgrade-repo/upgrade-repo/deploy/rig"
	"github.com/harvester-upgrade-repo/upgrade-repo/internal/testkit/standin/onrig"
	"github.com/harvester-upgrade-repo/upgrade-repo/repo/repotest"
)

const (
	firstVersion = "v1.7.1"

	harvesterImage = "docker.io/rancher/harvester:"
	fleetImage     = "docker.io/rancher/fleet:"
	rke2Image      = "docker.io/rancher/rke2-runtime:"
	isoPayload     = "docker.io/rancher/harvester-upgrade:"
	toolkitPayload = "docker.io/rancher/harvester-upgrade-toolkit:"
)

// release is a small release whose images run. Each prints its name with `cat /name`.
type release struct {
	repotest.Release
	toolkit repotest.Image
	// cluster.publish sets url and checksum.
	url, checksum string
}

func nextVersion(version string) string {
	if version == firstVersion {
		return "v1.8.0"
	}
	return "v" + semver.MustParse(version).IncPatch().String()
}

func newRelease(t *testing.T, version string) *release {
	t.Helper()
	return newReleaseWith(t, version, onrig.ToolkitRule)
}

func newReleaseWith(t *testing.T, version string, toolkitRule onrig.RebootRule) *release {
	t.Helper()
	base := busyboxLayer(t)
	image := func(name string, kib int) repotest.Image {
		return repotest.Image{Name: name, Config: ocispec.ImageConfig{Env: []string{"PATH=/bin"}}, Layers: []repotest.Layer{
			base,
			repotest.Tar(
				repotest.File{Path: "name", Data: []byte(name)},
				repotest.File{Path: "filler", Data: repotest.Text(uint64(crc32.ChecksumIEEE([]byte(name))), kib<<10)}),
		}}
	}
	payload := func(name, profile, user string, rule onrig.RebootRule, scripts ...string) repotest.Image {
		files := []repotest.File{{Path: "bin/payload", Mode: 0o755, Data: readFile(t, filepath.Join(dist, "payload"))}}
		for _, script := range append(scripts, "upgrade_manifests.sh", "upgrade_node.sh") {
			text := fmt.Sprintf("#!/bin/sh\nSTANDIN_REBOOT_UNIT=%q exec payload \"$0\" \"$@\"\n", rule.Lookups("$HARVESTER_UPGRADE_POD_NAME"))
			files = append(files, repotest.File{Path: "bin/" + script, Mode: 0o755, Data: []byte(text)})
		}
		built := image(name, 1)
		built.Layers = append(built.Layers, repotest.Tar(files...))
		built.Config.User, built.Config.Env = user, append(built.Config.Env, "STANDIN_PROFILE="+profile)
		return built
	}

	numbers := semver.MustParse(version)
	const window = 256 << 10 // The larger layers exceed this window, so they are spliced.
	return &release{
		toolkit: payload(toolkitPayload+version, "toolkit", "1000", toolkitRule, "upgrade-toolkit"),
		Release: repotest.Release{
			Version: version, MinUpgradable: "v1.7.0",
			Kubernetes: fmt.Sprintf("v1.%d.%d+rke2r1", 27+numbers.Minor(), numbers.Patch()),
			Archives: []repotest.Archive{
				{Name: "rancher-images-" + version, Window: window, Images: []repotest.Image{
					image("docker.io/rancher/shell:v0.5.0", 1), image(fleetImage+version, 100),
				}},
				{Name: "harvester-images-" + version, Window: window, Images: []repotest.Image{
					image(harvesterImage+version, 2000), payload(isoPayload+version, "iso", "", onrig.ISORule, "do_upgrade_node.sh", "upgrade-helper"),
				}},
				{Name: "rke2-images.linux-" + runtime.GOARCH + "-" + version, Group: "rke2", Window: window, Images: []repotest.Image{
					image(rke2Image+version, 100),
				}},
				{Name: "rancherd-bootstrap-images-" + version, Group: "agent", Window: window, Images: []repotest.Image{
					image("docker.io/rancher/system-agent-installer-rke2:"+version, 10),
				}},
			},
		},
	}
}

func busyboxLayer(t *testing.T) repotest.Layer {
	t.Helper()
	applets, err := rig.Output(exec.Command("/bin/busybox", "--list"))
	require.NoError(t, err)
	files := []repotest.File{{Path: "bin/busybox", Mode: 0o755, Data: readFile(t, "/bin/busybox")}}
	for applet := range strings.FieldsSeq(applets) {
		if applet != "busybox" {
			files = append(files, repotest.File{Path: "bin/" + applet, Link: "busybox"})
		}
	}
	return repotest.Tar(files...)
}

// nodeImages returns the images that belong in containerd, which are all but the agent group's.
func (r *release) nodeImages() (images []repotest.Image) {
	for _, archive := range r.Archives {
		if archive.Group != "agent" {
			images = append(images, archive.Images...)
		}
	}
	return images
}

// nextRelease returns the release that follows the cluster's, not yet published.
func (c *cluster) nextRelease(t *testing.T) *release {
	t.Helper()
	next := newRelease(t, nextVersion(c.current.Version))
	next.Earlier = map[string][]string{c.current.Version: c.current.Names()}
	return next
}

// publish writes the release's ISO and puts it on the web server, beside its version.yaml.
func (c *cluster) publish(t *testing.T, r *release) *release {
	t.Helper()
	iso := fmt.Sprintf("%s/harvester-%[1]s-%s.iso", r.Version, runtime.GOARCH)
	writeFile(t, filepath.Join(c.webRoot, iso), nil)
	require.NoError(t, r.WriteISO(filepath.Join(c.webRoot, iso)))
	r.url, r.checksum = c.webURL+"/"+iso, fmt.Sprintf("%x", sha512.Sum512(readFile(t, filepath.Join(c.webRoot, iso))))
	writeFile(t, filepath.Join(c.webRoot, r.Version, "version.yaml"), []byte(r.versionManifest(r.Version)))
	return r
}

func (r *release) versionManifest(name string) string {
	return fmt.Sprintf(`apiVersion: harvesterhci.io/v1beta1
kind: Version
metadata: {name: %s, namespace: harvester-system}
spec: {isoURL: %q, isoChecksum: %q, releaseDate: "20260401"}
`, name, r.url, r.checksum)
}

// imageManifest is the VirtualMachineImage that a user uploads for an upgrade.
func (r *release) imageManifest(name string) string {
	return fmt.Sprintf(`apiVersion: harvesterhci.io/v1beta1
kind: VirtualMachineImage
metadata:
  name: %s
  namespace: harvester-system
  annotations: {harvesterhci.io/os-upgrade-image: "True"}
spec: {displayName: %[1]s, backend: cdi, sourceType: download, url: %q, retry: 3, targetStorageClassName: longhorn-static}
`, name, r.url)
}
