//go:build compat && integration

package compat

import (
	"bytes"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/harvester-upgrade-repo/upgrade-repo/internal/testkit/harness"
	"github.com/harvester-upgrade-repo/upgrade-repo/repo/repotest"
)

const workloads = `{"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "web", "namespace": "shop"}, "spec": {"containers": [
	{"image": "corp.example/web:1"}, {"image": "rancher/shell:v0.5.0"}]}}
{"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": "fleet-controller", "namespace": "cattle-fleet-system"},
	"spec": {"template": {"spec": {"containers": [{"image": "rancher/fleet:v0.14.1"}]}}}}`

func TestIsotoolExitCodesAndJSON(t *testing.T) {
	t.Parallel()
	compareFacts(t, func(t *testing.T, v version) facts {
		s := newSession(t, v, "isotool", sampleFolder(t))
		iso := s.read("new.iso")
		s.write("cut.iso", iso[:len(iso)/2])
		s.write("pod.json", []byte(workloads))
		s.write("list.txt", []byte("rancher/shell:v0.4.0\n"))
		_, damaged := repotest.Sample()
		archive := damaged.Archives[0]
		damaged.Files = map[string][]byte{archive.Path(): archive.Bytes()[:1000], "rootfs.squashfs": nil}
		require.NoError(t, damaged.WriteISO(filepath.Join(s.dir, "damaged.iso")))
		s.variables = map[string]string{
			"REPO": s.serve("new.iso --cache-dir served").URL, "REGISTRY": harness.DockerRegistry(t).Address,
			"SUM": sha512Of(iso), "WRONG": strings.Repeat("0", 128),
		}
		recordFileVerbs(s)
		recordNodeVerbs(s)
		if v.commit != "" {
			s.requireCoverage()
		}
		return s.seen
	})
}

func recordFileVerbs(s *session) {
	s.record(
		"--version", "version -o json", "version extra", "no-such-verb", "ls new.iso --no-such-flag", "ls new.iso -o xml",
		"inspect new.iso -o json", "inspect", "inspect absent.iso", "inspect cut.iso", "inspect list.txt",
		"ls -R new.iso -o json", "ls new.iso absent",
		"cat new.iso harvester-release.yaml", "cat new.iso absent", "cat new.iso",
		"extract new.iso unpacked -o json", "extract new.iso unpacked absent", "inspect unpacked -o json",
		"images new.iso -o json", "images damaged.iso --cache-dir damaged -o json", "images absent.iso",
		"serve", "serve absent.iso --listen 127.0.0.1:0", "serve new.iso --listen nowhere",
		"serve new.iso --listen 127.0.0.1:0 --sha512 $WRONG",

		"check new.iso --from v1.7.1 --arch amd64 -o json", "check new.iso --from v1.6.0 -o json", "check new.iso",
		"check $REPO --from v1.7.1 -o json", "check absent.iso --from v1.7.1",
		"check new.iso --workloads pod.json -o json", "check new.iso --from v1.7.1 --workloads pod.json -o json",
		"diff old.iso new.iso -o json", "diff v1.7.1 $REPO -o json", "diff list.txt new.iso -o json", "diff v1.0.0 new.iso", "diff new.iso",

		"verify new.iso --sha512 $SUM --report report.json -o json", "verify new.iso --sha512 $WRONG --report report.json -o json",
		"verify damaged.iso -o json", "verify cut.iso -o json", "verify absent.iso --report report.json", "verify new.iso --sha512 0f",
		"verify $REPO/iso/new.iso --checksum-only --report report.json -o json",
		"fetch $REPO/version.yaml fetched.iso -o json", "fetch $REPO/iso/new.iso wrong.iso --sha512 $WRONG",
		"fetch $REPO/iso/absent.iso absent.iso", "fetch $REPO/iso/new.iso",
		"export new.iso shell.tar.zst rancher/shell -o json", "export new.iso none.tar absent/image", "export new.iso new.iso",
		"push new.iso $REGISTRY/site --dry-run -o json", "push new.iso $REGISTRY rancher/shell -o json", "push new.iso $REGISTRY --jobs 0",
		"push damaged.iso $REGISTRY/damaged --cache-dir damaged -o json",
		"mirror-config $REPO -o json", "mirror-config $REPO --merge absent.yaml", "mirror-config",

		"cache -o json", "cache prune v1.7.1 --dry-run -o json", "cache prune --all -o json", "cache extra",
	)
}

func recordNodeVerbs(s *session) {
	node := oldNode(s.t)
	s.variables["NODE"] = "--containerd " + node.Socket + " --report report.json"
	require.NoError(s.t, os.Mkdir(filepath.Join(s.dir, "host"), 0o755))
	// The threshold of 100 keeps this machine's disk use from deciding.
	s.record(
		"audit $NODE --repo $REPO -o json # before the preload",
		"preload $NODE --repo $REPO --threshold 100 --dry-run -o json",
		"preload $NODE --repo $REPO --reserve 1PiB --dry-run -o json",
		"preload $NODE --repo $REPO --threshold 100 --host-root host --pin -o json",
		"preload $NODE --pin-image rancher/shell:v0.5.0 -o json", "preload $NODE --pin-image absent/image:1",
		"audit $NODE --repo $REPO -o json",
		"cleanup $NODE --repo $REPO --from v1.7.1 -o json", "cleanup $NODE --repo $REPO --from v1.0.0",
		"cleanup $NODE --repo $REPO --from v1.7.1 --yes --keep-pins -o json",
		"preload $NODE --unpin --unstage --host-root host -o json",
		"preload $NODE", "audit $NODE", "cleanup $NODE --repo $REPO",
		"audit --containerd absent.sock --repo $REPO --report report.json",
	)
}

// oldNode starts a containerd with the old sample's images, loaded as Harvester's installer does.
func oldNode(t *testing.T) *harness.Containerd {
	node := harness.StartContainerd(t, harness.Containerd2)
	v171, _ := repotest.Sample()
	for _, archive := range v171.Archives {
		if archive.Group != "agent" {
			load := node.Ctr("images", "import", "--no-unpack", "-")
			load.Stdin = bytes.NewReader(archive.Tar())
			harness.Output(t, load)
		}
	}
	node.AwaitCRI(t)
	return node
}
