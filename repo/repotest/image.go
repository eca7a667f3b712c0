// Package repotest builds Harvester-shaped releases for tests: layers, images, archives in
// every form that Docker and crane write, release directories and ISOs. The same input
// always gives the same bytes.
//
// Deprecated: This package exists for this module's own tests, and gains no new features.
// Other modules should make test ISOs with testdata/make-iso.py.
package repotest

import (
	"archive/tar"
	"bytes"
	"cmp"
	_ "crypto/sha256" // go-digest needs SHA-256 to be linked in.
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"runtime"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
)

// File is a member of a tar.
type File struct {
	Path string
	Data []byte
	// Mode defaults to 0644.
	Mode int64
	// Link, if set, makes the member a symbolic link to that target.
	Link string
}

// Tar packs files in the order given.
func Tar(files ...File) []byte {
	var packed bytes.Buffer
	writer := tar.NewWriter(&packed)
	for _, file := range files {
		header := &tar.Header{Name: file.Path, Mode: cmp.Or(file.Mode, 0o644), Size: int64(len(file.Data))}
		if file.Link != "" {
			header.Typeflag, header.Linkname = tar.TypeSymlink, file.Link
		}
		check(writer.WriteHeader(header))
		must(writer.Write(file.Data))
	}
	check(writer.Close())
	return packed.Bytes()
}

// Layer is an uncompressed layer tar.
type Layer []byte

// NewLayer returns a layer with one file of size bytes. Each seed gives different content.
func NewLayer(seed uint64, size int) Layer {
	return Tar(File{Path: fmt.Sprintf("data/%d.txt", seed), Data: Text(seed, size)})
}

// DiffID is the layer's digest.
func (l Layer) DiffID() digest.Digest { return digest.FromBytes(l) }

// Text returns size bytes of made-up words, which compress about as well as programs do.
func Text(seed uint64, size int) []byte {
	random := rand.New(rand.NewPCG(seed, 1))
	words := make([][]byte, 500)
	for i := range words {
		words[i] = fmt.Appendf(nil, "%x ", random.Uint64()>>random.IntN(56))
	}
	text := make([]byte, 0, size+32)
	for len(text) < size {
		text = append(text, words[random.IntN(random.IntN(len(words))+1)]...)
		if random.IntN(4) == 0 {
			text = append(text, byte('A'+random.IntN(26)))
		}
	}
	return text[:size]
}

// Noise returns size bytes that do not compress.
func Noise(seed uint64, size int) []byte {
	var key [32]byte
	copy(key[:], fmt.Sprint(seed))
	noise := make([]byte, size)
	must(rand.NewChaCha8(key).Read(noise))
	return noise
}

// Image is a tagged image. Two images that differ only in Name have the same ID.
type Image struct {
	// Name is the full name, such as "docker.io/rancher/shell:v0.5.0".
	Name   string
	Layers []Layer
	Config ocispec.ImageConfig
	// Architecture defaults to this machine's.
	Architecture string
}

// ID is the digest of the image's config.
func (i Image) ID() digest.Digest { return digest.FromBytes(i.configJSON()) }

func (i Image) platform() ocispec.Platform {
	return ocispec.Platform{OS: "linux", Architecture: cmp.Or(i.Architecture, runtime.GOARCH)}
}

func (i Image) configJSON() []byte {
	config := ocispec.Image{Platform: i.platform(), Config: i.Config, RootFS: ocispec.RootFS{Type: "layers"}}
	for _, layer := range i.Layers {
		config.RootFS.DiffIDs = append(config.RootFS.DiffIDs, layer.DiffID())
	}
	return must(json.Marshal(config))
}

// check and must panic on an error. They wrap writes to memory, which fail only if the fixture is wrong.
func check(err error) {
	if err != nil {
		panic("repotest: " + err.Error())
	}
}

func must[T any](value T, err error) T {
	check(err)
	return value
}
