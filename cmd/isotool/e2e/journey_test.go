//go:build integration

package e2e

import (
	"crypto/sha512"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	cri "k8s.io/cri-api/pkg/apis/runtime/v1"

	"github.com/harvester-upgrade-repo/upgrade-repo/internal/testkit"
	"github.com/harvester-upgrade-repo/upgrade-repo/internal/testkit/harness"
	"github.com/harvester-upgrade-repo/upgrade-repo/internal/testkit/ocilayout"
	"github.com/harvester-upgrade-repo/upgrade-repo/repo/repotest"
)

const (
	sandboxImage = "docker.io/rancher/mirrored-pause:3.6"
	releaseImage = "docker.io/rancher/shell:v0.5.0"
	// islandMirror is on the island's own loopback interface, where every port is free.
	islandMirror = "127.0.0.1:8080"
)

// The pod's sandbox and one container come from the ISO, and two containers from the site's registry.
func TestFromARegistryAndAReleaseURLToAPodBehindTheGap(t *testing.T) {
	withEmptyHome(t)
	busybox, err := os.ReadFile("/bin/busybox")
	require.NoError(t, err)
	saying := func(text string) []repotest.Layer {
		return []repotest.Layer{repotest.Tar(repotest.File{Path: "busybox", Mode: 0o755, Data: busybox}), repotest.Tar(repotest.File{Path: "says", Data: []byte(text + "\n")})}
	}
	_, release := repotest.Sample()
	release.Archives = []repotest.Archive{{Name: "rke2-images.linux-" + runtime.GOARCH + "-v1.35.2-rke2r1", Group: "rke2", Images: []repotest.Image{
		{Name: sandboxImage, Layers: saying("pause"), Config: ocispec.ImageConfig{Entrypoint: []string{"/busybox", "sleep", "600"}}},
		{Name: releaseImage, Layers: saying("from the ISO")},
	}}}
	releases := publishRelease(t, release)
	origin, l := harness.DockerRegistry(t), ocilayout.New(t)
	l.Upload(origin.Address+"/team/app:v1", l.Index(l.Image("s390x", saying("wrong")...), l.Image(runtime.GOARCH, saying("by tag")...)))
	pinned := l.Upload(origin.Address+"/team/job:v1", l.Index(l.Image("s390x", saying("wrong")...), l.Image(runtime.GOARCH, saying("by digest")...)))
	images := []string{releaseImage, origin.Address + "/team/app:v1", origin.Address + "/team/job@" + pinned.Digest.String()}

	// On the connected side.
	medium := t.TempDir()
	harness.WriteFile(t, filepath.Join(medium, "pod.yaml"), "kind: Pod\nmetadata: {name: app}\nspec: {containers: [{image: '"+strings.Join(images, "'}, {image: '")+"'}]}")
	runIn(t, medium, harness.Isotool, "fetch", releases.URL+"/version.yaml", "harvester.iso", "--split", "1M")
	require.FileExists(t, filepath.Join(medium, "harvester.iso.002"))
	require.NoFileExists(t, filepath.Join(medium, "harvester.iso"))
	first := filepath.Join(medium, "harvester.iso.001")
	check := []string{first, "--workloads", filepath.Join(medium, "pod.yaml"), "--save-missing", filepath.Join(medium, "missing.txt")}
	require.Equal(t, 3, runCheck(t, check...).code)
	runIn(t, medium, harness.Isotool, "pull", "site", "--list", "missing.txt", "--platform", runtime.GOARCH)
	require.Equal(t, 0, runCheck(t, append(check, "--extra", filepath.Join(medium, "site"))...).code)

	// Behind the gap.
	node := startIsland(t)
	for _, outside := range []string{origin.URL + "/v2/", releases.URL + "/version.yaml"} {
		require.Equal(t, 200, harness.Status(outside))
		require.Error(t, node.command("curl", "--silent", "--noproxy", "*", outside).Run(), "%s is in reach", outside)
	}
	harness.StartServe(t, node.command(harness.Isotool, "serve", first, "--extra", filepath.Join(medium, "site"), "--listen", islandMirror))
	hosts := harness.Run(t, harness.Isotool, "mirror-config", "http://"+islandMirror, "--format", "hosts.toml", "--origin", "*")
	harness.WriteFile(t, filepath.Join(node.dir, "certs.d", "_default", "hosts.toml"), hosts)
	assert.Equal(t, []string{"from the ISO", "by tag", "by digest"}, node.runPod(t, images, "/busybox", "cat", "/says"))
}

// publishRelease serves a release's ISO and version.yaml, as Harvester's release site does.
func publishRelease(t *testing.T, release repotest.Release) *harness.Server {
	root := harness.OpenDir(t)
	require.NoError(t, release.WriteISO(filepath.Join(root, "release.iso")))
	iso, err := os.ReadFile(filepath.Join(root, "release.iso"))
	require.NoError(t, err)
	web := harness.Nginx(t, root)
	harness.WriteFile(t, filepath.Join(root, "version.yaml"), fmt.Sprintf(
		"apiVersion: harvesterhci.io/v1beta1\nkind: Version\nmetadata: {name: %s}\nspec: {isoURL: %s/release.iso, isoChecksum: '%x'}\n",
		release.Version, web.URL, sha512.Sum512(iso)))
	return web
}

// island is an empty containerd in a network namespace that has no interface but loopback. It also
// has its own processes and mounts, so that all of them end with it.
type island struct {
	*harness.Process
	dir, netns string
	runtime    cri.RuntimeServiceClient
	images     cri.ImageServiceClient
}

func startIsland(t *testing.T) *island {
	dir, programs := harness.OpenDir(t), filepath.Join(testkit.Tools(), "containerd2")
	config := harness.WriteFile(t, filepath.Join(dir, "config.toml"), fmt.Sprintf(`version = 3
		root = "%[1]s/root"
		disabled_plugins = ["io.containerd.internal.v1.opt", "io.containerd.nri.v1.nri"]
		grpc.address = "%[1]s/containerd.sock"
		[plugins."io.containerd.cri.v1.images"]
		pinned_images.sandbox = %[2]q
		registry.config_path = "%[1]s/certs.d"
		[plugins."io.containerd.cri.v1.runtime"]
		restrict_oom_score_adj = true
		disable_apparmor = true
		cni.conf_dir = "%[1]s/cni"
		`, dir, sandboxImage))
	cmd := exec.Command("unshare", "--net", "--pid", "--mount-proc", "--fork", "--kill-child",
		"sh", "-ec", `ip link set lo up; mount -t tmpfs tmpfs /run; containerd --config "$0" & wait`, config)
	cmd.Env = []string{"PATH=" + programs + ":" + os.Getenv("PATH") + ":/usr/sbin"}
	node := &island{Process: harness.Start(t, cmd), dir: dir, netns: fmt.Sprintf("/proc/%d/ns/net", cmd.Process.Pid)}
	node.Await(t, "it had booted", func() bool { return strings.Contains(node.Output(), "containerd successfully booted") })
	conn, err := grpc.NewClient("unix://"+dir+"/containerd.sock", grpc.WithTransportCredentials(insecure.NewCredentials()))
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, conn.Close()) })
	node.runtime, node.images = cri.NewRuntimeServiceClient(conn), cri.NewImageServiceClient(conn)
	node.Await(t, "CRI answered", func() bool {
		_, err := node.images.ListImages(t.Context(), &cri.ListImagesRequest{})
		return err == nil
	})
	return node
}

// command runs a program in the island's network.
func (n *island) command(program string, args ...string) *exec.Cmd {
	return exec.Command("nsenter", append([]string{"--net=" + n.netns, program}, args...)...)
}

// runPod makes a kubelet's calls for a pod with a container of each image, and returns what each has printed.
func (n *island) runPod(t *testing.T, images []string, command ...string) (printed []string) {
	ctx := t.Context()
	namespaces := &cri.NamespaceOption{Network: cri.NamespaceMode_NODE, Pid: cri.NamespaceMode_CONTAINER}
	pod := &cri.PodSandboxConfig{
		Metadata: &cri.PodSandboxMetadata{Name: "app", Namespace: "default", Uid: "app"}, LogDirectory: n.dir,
		// A relative parent keeps the containers within the test's own cgroups.
		Linux: &cri.LinuxPodSandboxConfig{CgroupParent: ".", SecurityContext: &cri.LinuxSandboxSecurityContext{NamespaceOptions: namespaces}},
	}
	sandbox, err := n.runtime.RunPodSandbox(ctx, &cri.RunPodSandboxRequest{Config: pod})
	require.NoError(t, err)
	defer func() {
		_, err := n.runtime.RemovePodSandbox(ctx, &cri.RemovePodSandboxRequest{PodSandboxId: sandbox.PodSandboxId})
		assert.NoError(t, err)
	}()
	for i, image := range images {
		pulled, err := n.images.PullImage(ctx, &cri.PullImageRequest{Image: &cri.ImageSpec{Image: image}, SandboxConfig: pod})
		require.NoError(t, err)
		name := fmt.Sprint("container-", i)
		container, err := n.runtime.CreateContainer(ctx, &cri.CreateContainerRequest{PodSandboxId: sandbox.PodSandboxId, SandboxConfig: pod, Config: &cri.ContainerConfig{
			Metadata: &cri.ContainerMetadata{Name: name}, Image: &cri.ImageSpec{Image: pulled.ImageRef}, Command: command, LogPath: name + ".log",
			Linux: &cri.LinuxContainerConfig{SecurityContext: &cri.LinuxContainerSecurityContext{NamespaceOptions: namespaces}},
		}})
		require.NoError(t, err)
		_, err = n.runtime.StartContainer(ctx, &cri.StartContainerRequest{ContainerId: container.ContainerId})
		require.NoError(t, err)
		var log []byte
		n.Await(t, name+" had printed a line", func() bool {
			log, _ = os.ReadFile(filepath.Join(n.dir, name+".log"))
			return strings.HasSuffix(string(log), "\n")
		})
		_, line, _ := strings.Cut(strings.TrimSpace(string(log)), " stdout F ")
		printed = append(printed, line)
	}
	return printed
}
