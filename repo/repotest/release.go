package repotest

import (
	"cmp"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

const listsArchive = "bundle/harvester/images-lists-archive/"

// Release is the content of one ISO.
type Release struct {
	Version       string
	MinUpgradable string
	// Kubernetes defaults to "v1.35.2+rke2r1".
	Kubernetes string
	Archives   []Archive
	// Earlier maps each earlier version that the ISO lists to its image names.
	Earlier map[string][]string
	// Files adds or replaces files by their path from the root. A nil value removes the file.
	Files map[string][]byte
}

// Images returns the images of every archive.
func (r Release) Images() []Image {
	var images []Image
	for _, archive := range r.Archives {
		images = append(images, archive.Images...)
	}
	return images
}

// Names returns the sorted union of the image lists.
func (r Release) Names() []string {
	var names []string
	for _, archive := range r.Archives {
		names = append(names, archive.Names()...)
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// Tree returns every file of the release by its path from the root.
func (r Release) Tree() map[string][]byte {
	tree := map[string][]byte{
		"harvester-release.yaml":                    r.releaseFile(),
		"bundle/metadata.yaml":                      r.bundleMetadata(),
		"rootfs.squashfs":                           Noise(1, 8<<10),
		listsArchive + "current/image_list_all.txt": lines(r.Names()),
	}
	for version, names := range r.Earlier {
		tree[listsArchive+version+"/image_list_all.txt"] = lines(names)
	}
	for _, archive := range r.Archives {
		tree[archive.Path()] = archive.Bytes()
		tree[archive.ListPath()] = lines(archive.Names())
	}
	maps.Copy(tree, r.Files)
	maps.DeleteFunc(tree, func(_ string, data []byte) bool { return data == nil })
	return tree
}

// WriteDir writes the release as an unpacked ISO.
func (r Release) WriteDir(dir string) error {
	for name, data := range r.Tree() {
		path := filepath.Join(dir, filepath.FromSlash(name))
		if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
			return err
		}
		if err := os.WriteFile(path, data, 0o644); err != nil {
			return err
		}
	}
	return nil
}

// WriteISO writes the release as an ISO with xorriso, which must be on PATH.
func (r Release) WriteISO(path string) error {
	dir, err := os.MkdirTemp("", "repotest")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	tree := filepath.Join(dir, "tree")
	if err := r.WriteDir(tree); err != nil {
		return err
	}
	return Master(tree, path)
}

// Master turns a directory into a new ISO with xorriso, as Harvester's build does.
func Master(dir, path string) error {
	if err := os.RemoveAll(path); err != nil {
		return err
	}
	xorriso := exec.Command("xorriso", "-report_about", "SORRY", "-volid", "COS_LIVE", "-padding", "0",
		"-outdev", path, "-map", dir, "/", "-boot_image", "any", "partition_offset=16")
	if output, err := xorriso.CombinedOutput(); err != nil {
		return fmt.Errorf("xorriso: %w: %s", err, output)
	}
	return nil
}

// Dir writes the release into a directory that lasts as long as the test.
func (r Release) Dir(t testing.TB) string {
	t.Helper()
	dir := t.TempDir()
	if err := r.WriteDir(dir); err != nil {
		t.Fatal(err)
	}
	return dir
}

// ISO writes the release into an ISO that lasts as long as the test. It needs xorriso.
func (r Release) ISO(t testing.TB) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "harvester-"+r.Version+"-amd64.iso")
	if err := r.WriteISO(path); err != nil {
		t.Fatal(err)
	}
	return path
}

func (r Release) releaseFile() []byte {
	return lines([]string{
		"harvester: " + r.Version,
		"harvesterChart: " + strings.TrimPrefix(r.Version, "v"),
		"installer: 1234e56",
		"os: Harvester " + r.Version,
		"kubernetes: " + cmp.Or(r.Kubernetes, "v1.35.2+rke2r1"),
		"rancher: v2.14.0",
		"monitoringChart: 108.0.2+up77.9.1",
		"kubevirt: 1.7.0",
		"minUpgradableVersion: '" + r.MinUpgradable + "'",
		"rancherDependencies:",
		"  fleet:",
		"    chart: 109.0.0+up0.15.0",
		"    app: 0.15.0",
	})
}

func (r Release) bundleMetadata() []byte {
	text := []string{"images:"}
	for _, group := range []string{"common", "rke2", "agent"} {
		heading := []string{"  " + group + ":"}
		for _, archive := range r.Archives {
			if cmp.Or(archive.Group, "common") == group {
				text = append(append(text, heading...),
					"    - list: "+strings.TrimPrefix(archive.ListPath(), "bundle"),
					"      archive: "+strings.TrimPrefix(archive.Path(), "bundle"))
				heading = nil
			}
		}
	}
	return lines(text)
}

func lines(text []string) []byte {
	joined := []byte{}
	for _, line := range text {
		joined = append(append(joined, line...), '\n')
	}
	return joined
}
