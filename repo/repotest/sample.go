package repotest

import (
	"hash/fnv"

	"github.com/harvester-upgrade-repo/upgrade-repo/internal/testkit"
)

// Sample returns a small pair of releases. From v1.7.1 to v1.8.0 some images stay, some get
// a new tag, one goes and one is new. The layers hold made-up text, not programs.
func Sample() (v171, v180 Release) {
	v171 = Release{
		Version: "v1.7.1", MinUpgradable: "v1.6.0", Kubernetes: "v1.34.3+rke2r3",
		Archives: sampleArchives("v1.7.1", "v1.34.3-rke2r3", []Image{
			sampleImage("docker.io/rancher/shell:v0.5.0", 20),
			sampleImage("docker.io/rancher/fleet:v0.14.1", 30),
			sampleImage("docker.io/rancher/kubectl:v1.33.1", 10),
			sampleImage("docker.io/longhornio/longhorn-engine:v1.10.1", 20),
		}),
	}
	v180 = Release{
		Version: "v1.8.0", MinUpgradable: "v1.7.0",
		Archives: sampleArchives("v1.8.0", "v1.35.2-rke2r1", []Image{
			sampleImage("docker.io/rancher/shell:v0.5.0", 20),
			sampleImage("docker.io/rancher/fleet:v0.15.0", 30),
			sampleImage("docker.io/longhornio/longhorn-engine:v1.11.1", 20),
			sampleImage("registry.suse.com/suse/sles/15.7/virt-launcher:1.7.0", 40),
		}),
		Earlier: map[string][]string{v171.Version: v171.Names()},
	}
	return v171, v180
}

// SampleISO returns the path of the committed ISO of Sample's v1.8.0, for tests that need
// an ISO and no xorriso.
func SampleISO() string {
	return testkit.Path("testdata/sample/harvester-v1.8.0-amd64.iso")
}

func sampleArchives(version, rke2 string, apps []Image) []Archive {
	return []Archive{
		{Name: "rancher-images-" + version, Images: apps},
		{Name: "harvester-images-" + version, Images: []Image{
			sampleImage("docker.io/rancher/harvester:"+version, 260),
			sampleImage("docker.io/rancher/harvester-upgrade:"+version, 30),
			sampleImage("docker.io/library/alpine:3", 4),
		}},
		{Name: "rke2-images.linux-amd64-" + rke2, Group: "rke2", Images: []Image{
			sampleImage("docker.io/rancher/rke2-runtime:"+rke2, 50),
			sampleImage("docker.io/rancher/mirrored-pause:3.6", 1),
		}},
		{Name: "rancherd-bootstrap-images-" + version, Group: "agent", Images: []Image{
			sampleImage("docker.io/rancher/system-agent-installer-rke2:"+rke2, 10),
		}},
	}
}

// sampleImage returns an image with two layers: a base that all sample images share, and its own.
func sampleImage(name string, kib int) Image {
	seed := fnv.New32()
	must(seed.Write([]byte(name)))
	return Image{Name: name, Architecture: "amd64", Layers: []Layer{NewLayer(0, 12<<10), NewLayer(uint64(seed.Sum32()), kib<<10)}}
}
