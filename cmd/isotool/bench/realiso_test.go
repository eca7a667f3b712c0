//go:build bench

package bench

import (
	"archive/tar"
	"bufio"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/google/go-containerregistry/pkg/v1/tarball"
	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
	"github.com/stretchr/testify/require"

	"github.com/harvester-upgrade-repo/upgrade-repo/repo/repotest"
)

// archivePlan is an archive of the real-size ISO. Each image has three layers.
type archivePlan struct {
	name, group string
	images      int
	layerBytes  int64
	// giant adds one layer of that size.
	giant     int64
	zstdFlags []string
}

// The RKE2 archive has its real window, but not level 16, which would take many minutes.
var realSizePlan = []archivePlan{
	{name: "harvester-images", group: "common", images: 56, layerBytes: 10_700e6, giant: 2_300e6},
	{name: "rancher-images", group: "common", images: 33, layerBytes: 3_800e6},
	{name: "rke2-images.linux-amd64", group: "rke2", images: 19, layerBytes: 3_000e6, zstdFlags: []string{"--long=25"}},
	{name: "rancherd-bootstrap-images", group: "agent", images: 2, layerBytes: 200e6},
}

// realSizeISO returns an ISO with 20 GB of layers in 110 images, and makes it if need be.
// make-iso.py cannot make one this large, because it uses each of the machine's files once, and holds a layer in memory.
func realSizeISO(t *testing.T) string {
	iso := filepath.Join(benchDir(), "harvester-real-size-amd64.iso")
	if _, err := os.Stat(iso); err == nil {
		return iso
	}
	release := repotest.Release{Version: "v1.8.0"}
	for _, plan := range realSizePlan {
		archive := repotest.Archive{Name: plan.name + "-v1.8.0", Group: plan.group}
		for i := range plan.images {
			archive.Listed = append(archive.Listed, fmt.Sprintf("docker.io/rancher/%s-%d:v1", plan.name[:8], i+plan.images*100))
		}
		release.Archives = append(release.Archives, archive)
	}
	tree := iso + ".tree"
	defer os.RemoveAll(tree)
	require.NoError(t, release.WriteDir(tree))
	programs := newProgramLoop(t)
	for i, archive := range release.Archives {
		writeRealArchive(t, filepath.Join(tree, archive.Path()), realSizePlan[i], archive.Listed, programs)
	}
	writeRootFS(t, filepath.Join(tree, "rootfs.squashfs"))
	require.NoError(t, repotest.Master(tree, iso+".part"))
	require.NoError(t, os.Rename(iso+".part", iso))
	return iso
}

// writeRootFS writes random bytes in place of the operating system, which is hashed but never decoded.
func writeRootFS(t *testing.T, path string) {
	file, err := os.Create(path)
	require.NoError(t, err)
	_, err = io.CopyN(file, rand.NewChaCha8([32]byte{}), 600e6)
	require.NoError(t, errors.Join(err, file.Close()))
}

// writeRealArchive streams Docker's legacy form, whose file names need no digests, into zstd.
func writeRealArchive(t *testing.T, path string, plan archivePlan, names []string, programs io.Reader) {
	zstd := exec.Command("zstd", append(plan.zstdFlags, "-qf", "-T0", "-o", path)...)
	pipe, err := zstd.StdinPipe()
	require.NoError(t, err)
	require.NoError(t, zstd.Start())
	buffered := bufio.NewWriterSize(pipe, 1<<20)
	archive := tar.NewWriter(buffered)
	addJSON := func(name string, text []byte, err error) {
		require.NoError(t, err)
		require.NoError(t, archive.WriteHeader(&tar.Header{Name: name, Mode: 0o644, Size: int64(len(text))}))
		_, err = archive.Write(text)
		require.NoError(t, err)
	}

	sizes := layerSizes(plan)
	var manifest tarball.Manifest
	for i, name := range names {
		entry := tarball.Descriptor{Config: fmt.Sprintf("config%d.json", i), RepoTags: []string{name}}
		config := ocispec.Image{Platform: ocispec.Platform{OS: "linux", Architecture: "amd64"}, RootFS: ocispec.RootFS{Type: "layers"}}
		for layer := i; layer < len(sizes); layer += len(names) {
			entry.Layers = append(entry.Layers, fmt.Sprintf("%d/layer.tar", layer))
			config.RootFS.DiffIDs = append(config.RootFS.DiffIDs, addLayer(t, archive, fmt.Sprintf("%d/layer.tar", layer), sizes[layer], programs))
		}
		text, err := json.Marshal(config)
		addJSON(entry.Config, text, err)
		manifest = append(manifest, entry)
	}
	text, err := json.Marshal(manifest)
	addJSON("manifest.json", text, err)
	for _, finish := range []func() error{archive.Close, buffered.Flush, pipe.Close, zstd.Wait} {
		require.NoError(t, finish())
	}
}

// layerSizes spreads the bytes as make-iso.py does: many small layers and a few large ones.
func layerSizes(plan archivePlan) (sizes []int64) {
	random, weights, total := rand.New(rand.NewPCG(1, 1)), make([]float64, 3*plan.images), 0.0
	for i := range weights {
		weights[i] = math.Exp(1.5 * random.NormFloat64())
		total += weights[i]
	}
	for _, weight := range weights {
		sizes = append(sizes, int64(weight/total*float64(plan.layerBytes))&^511)
	}
	if plan.giant > 0 {
		sizes = append(sizes, plan.giant&^511)
	}
	return sizes
}

// addLayer adds a tar of one file, whose size is a multiple of 512, and returns its digest.
func addLayer(t *testing.T, archive *tar.Writer, name string, size int64, programs io.Reader) digest.Digest {
	const headerAndTrailer = 3 * 512
	require.NoError(t, archive.WriteHeader(&tar.Header{Name: name, Mode: 0o644, Size: size + headerAndTrailer}))
	diffID := digest.SHA256.Digester()
	layer := tar.NewWriter(io.MultiWriter(archive, diffID.Hash()))
	require.NoError(t, layer.WriteHeader(&tar.Header{Name: "programs", Mode: 0o644, Size: size}))
	_, err := io.CopyN(layer, programs, size)
	require.NoError(t, err)
	require.NoError(t, layer.Close())
	return diffID.Digest()
}

// programLoop reads the machine's programs and libraries over and over. One pass is far longer
// than any zstd window, so the repeats do not compress.
type programLoop struct {
	paths []string
	next  int
	open  *os.File
}

func newProgramLoop(t *testing.T) *programLoop {
	loop := &programLoop{}
	for _, root := range []string{"/usr/bin", "/usr/lib"} {
		require.NoError(t, filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error {
			if err == nil && entry.Type().IsRegular() {
				loop.paths = append(loop.paths, path)
			}
			return err
		}))
	}
	t.Cleanup(func() { _ = loop.open.Close() })
	return loop
}

func (l *programLoop) Read(p []byte) (n int, err error) {
	if l.open == nil {
		if l.open, err = os.Open(l.paths[l.next%len(l.paths)]); err != nil {
			return 0, err
		}
		l.next++
	}
	if n, err = l.open.Read(p); errors.Is(err, io.EOF) {
		err, l.open = l.open.Close(), nil
	}
	return n, err
}
