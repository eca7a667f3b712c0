package repotest

import (
	"bytes"
	"cmp"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"
)

// Form is the layout of an image archive.
type Form int

// The layouts that Docker and crane write.
const (
	// FormOCI is the layout of Docker 25 and later: an OCI layout with plain layers.
	FormOCI Form = iota
	// FormLegacy is the layout of Docker up to 24, where a repeated layer is a symbolic link.
	FormLegacy
	// FormContainerd is the layout of Docker's containerd store: gzip layers, and indexes that
	// name absent platforms.
	FormContainerd
	// FormCrane has gzip layers and no index.
	FormCrane
)

// Compression is an archive's file name suffix.
type Compression string

// The compressions of an archive.
const (
	Zstd  Compression = ".tar.zst"
	Gzip  Compression = ".tar.gz"
	Plain Compression = ".tar"
)

// DefaultWindow is small, so that layers of a few hundred KiB are already spliced.
const DefaultWindow = 32 << 10

// Archive is one saved set of images.
type Archive struct {
	// Name is the file name without its suffix.
	Name string
	// Group is "common", the default, "rke2" or "agent".
	Group  string
	Images []Image
	Form   Form
	// Compression defaults to Zstd.
	Compression Compression
	// Window is the zstd window, a power of two. It defaults to DefaultWindow.
	Window int
	// Listed replaces the names of Images in the archive's image list.
	Listed []string
}

// Tar returns the archive before compression.
func (a Archive) Tar() []byte { return Tar(a.Members()...) }

// Members returns the files in the archive.
func (a Archive) Members() []File {
	switch a.Form {
	case FormLegacy:
		return saveLegacy(a.Images)
	case FormCrane:
		return saveCrane(a.Images)
	default:
		return saveLayout(a.Images, a.Form == FormContainerd)
	}
}

// Bytes returns the archive as the ISO holds it.
func (a Archive) Bytes() []byte {
	switch a.Compression {
	case Plain:
		return a.Tar()
	case Gzip:
		return gzipped(a.Tar())
	default:
		return ZstdFrame(a.Tar(), cmp.Or(a.Window, DefaultWindow))
	}
}

// Path returns the archive's path from the root of the ISO.
func (a Archive) Path() string {
	dir := "bundle/harvester/images/"
	if a.Group == "agent" {
		dir = "bundle/rancherd/images/"
	}
	return dir + a.Name + string(cmp.Or(a.Compression, Zstd))
}

// ListPath returns the path of the archive's image list from the root of the ISO.
func (a Archive) ListPath() string {
	if a.Group == "agent" {
		return "bundle/rancherd/images/" + a.Name + ".txt"
	}
	return "bundle/harvester/images-lists/" + a.Name + ".txt"
}

// Names returns the archive's image list.
func (a Archive) Names() []string {
	if a.Listed != nil {
		return a.Listed
	}
	names := make([]string, len(a.Images))
	for i, image := range a.Images {
		names[i] = image.Name
	}
	return names
}

// ZstdFrame compresses data as one frame with a checksum.
func ZstdFrame(data []byte, window int) []byte {
	encoder := must(zstd.NewWriter(nil, zstd.WithWindowSize(window), zstd.WithEncoderConcurrency(1)))
	return encoder.EncodeAll(data, nil)
}

func gzipped(data []byte) []byte {
	var packed bytes.Buffer
	writer := gzip.NewWriter(&packed)
	must(writer.Write(data))
	check(writer.Close())
	return packed.Bytes()
}
