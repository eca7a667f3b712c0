package catalog

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"maps"
	"slices"

	"github.com/google/go-containerregistry/pkg/v1/tarball"
	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"
	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/harvester-upgrade-repo/upgrade-repo/metadata"
	"github.com/harvester-upgrade-repo/upgrade-repo/repo/internal/oci"
	"github.com/harvester-upgrade-repo/upgrade-repo/repo/internal/scan"
	"github.com/harvester-upgrade-repo/upgrade-repo/repo/internal/splice"
)

// maxAuditDocuments bounds the JSON that Audit holds in memory. Real archives have about 1 MiB.
const maxAuditDocuments = 64 << 20

// Findings is what Audit makes of one archive.
type Findings struct {
	// Whole maps each sound image to its ID, and Broken each other name to what is wrong.
	Whole  map[string]digest.Digest
	Broken map[string]string
	// Faults lists the damaged files, whether or not an image uses them.
	Faults []string
	// Unnamed holds the IDs of the images without a name.
	Unnamed []digest.Digest
	// Blobs counts the distinct files that were hashed.
	Blobs int
}

// Audit reads the archive once, as Build does, but stores nothing and checks more: files that
// no image uses, the content of compressed layers, and that index.json and manifest.json agree.
func Audit(ctx context.Context, archive io.Reader, architecture string) (Findings, error) {
	a := &auditor{diffIDs: map[digest.Digest]digest.Digest{}}
	var err error
	if a.contents, err = readMembers(ctx, archive, a, a.keep); err != nil {
		return Findings{}, err
	}
	saved, err := a.savedImages(architecture)
	if err != nil {
		return Findings{}, err
	}
	entries, err := a.dockerEntries()
	if err != nil {
		return Findings{}, err
	}
	findings := Findings{Whole: map[string]digest.Digest{}, Broken: map[string]string{}, Blobs: len(a.byDigest), Faults: a.fileFaults()}
	findings.Unnamed = a.unnamed(saved, architecture, nil)
	for _, image := range saved {
		if err := a.check(&image, entries); err != nil {
			findings.Broken[image.name] = err.Error()
		} else {
			findings.Whole[image.name] = image.config.digest
		}
	}
	return findings, nil
}

type auditor struct {
	*contents
	documents []byte
	// diffIDs holds the digest of the content of each compressed member that decodes.
	diffIDs map[digest.Digest]digest.Digest
}

func (a *auditor) ReadAt(p []byte, off int64) (int, error) {
	return bytes.NewReader(a.documents).ReadAt(p, off)
}

func (a *auditor) keep(file *scan.Member) (*member, error) {
	format, err := file.Format()
	if err != nil {
		return nil, err
	}
	kept := &member{size: file.Header.Size, format: format}
	var diffID digest.Digest
	switch {
	case kept.compressed():
		diffID = decodedDigest(&memberReader{member: file}, format)
	case format == scan.Other && kept.size <= oci.MaxDocumentSize:
		if int64(len(a.documents))+kept.size > maxAuditDocuments {
			return nil, fmt.Errorf("%w: its manifests and configs take more than %d MiB; split it", scan.ErrUnsupported, maxAuditDocuments>>20)
		}
		kept.blob.Spans = []splice.Span{{Offset: int64(len(a.documents))}}
		err = file.Each(func(piece scan.Piece) error {
			a.documents = append(a.documents, piece.Data...)
			return nil
		})
	}
	if err == nil {
		kept.digest, err = file.Digest()
	}
	if diffID != "" {
		a.diffIDs[kept.digest] = diffID
	}
	return kept, err
}

// decodedDigest is empty for a layer that does not decode.
func decodedDigest(layer io.Reader, format scan.Format) (sum digest.Digest) {
	if format == scan.Gzip {
		if plain, err := gzip.NewReader(layer); err == nil {
			sum, _ = digest.FromReader(plain)
		}
	} else if plain, err := zstd.NewReader(layer, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(scan.MaxWindow)); err == nil {
		defer plain.Close()
		sum, _ = digest.FromReader(plain)
	}
	return sum
}

type memberReader struct {
	member *scan.Member
	used   int
}

func (r *memberReader) Read(p []byte) (int, error) {
	piece, err := r.member.Peek(0)
	if err != nil {
		return 0, err
	}
	n := copy(p, piece.Data[r.used:])
	if r.used += n; r.used == len(piece.Data) {
		r.member.Advance()
		r.used = 0
	}
	return n, nil
}

// fileFaults finds the files that are not what their names or index.json say.
func (a *auditor) fileFaults() (faults []string) {
	for _, name := range slices.Sorted(maps.Keys(a.byPath)) {
		if _, err := a.atPath(name); err != nil {
			faults = append(faults, err.Error())
		}
	}
	index, _ := readFile[ocispec.Index](a.contents, ocispec.ImageIndexFile) // savedImages has read it
	if err := a.checkSizes(index.Manifests); err != nil {
		faults = append(faults, ocispec.ImageIndexFile+": "+err.Error())
	}
	return faults
}

func (a *auditor) checkSizes(descriptors []ocispec.Descriptor) error {
	for _, descriptor := range descriptors {
		if found := a.byDigest[descriptor.Digest]; found != nil && found.size != descriptor.Size {
			return fmt.Errorf("%s has %d bytes, not the stated %d", descriptor.Digest, found.size, descriptor.Size)
		}
	}
	return nil
}

// dockerEntries maps full names to their entries in manifest.json.
func (a *auditor) dockerEntries() (map[string]tarball.Descriptor, error) {
	entries, err := readFile[tarball.Manifest](a.contents, dockerManifestFile)
	byName := map[string]tarball.Descriptor{}
	for _, entry := range entries {
		for _, tag := range entry.RepoTags {
			if name, err := metadata.NormalizeName(tag); err == nil {
				byName[name] = entry
			}
		}
	}
	return byName, err
}

func (a *auditor) check(image *savedImage, entries map[string]tarball.Descriptor) error {
	if image.fault != nil {
		return image.fault
	}
	if err := a.describe(image); err != nil {
		return err
	}
	for i, layer := range image.layers {
		if layer.compressed() && a.diffIDs[layer.digest] != image.diffIDs[i] {
			return fmt.Errorf("layer %s is damaged: it does not decode to %s", layer.digest, image.diffIDs[i])
		}
	}
	if err := a.checkSizes(append(image.manifest.Layers, image.manifest.Config)); err != nil {
		return err
	}
	if !a.has(ocispec.ImageIndexFile) || !a.has(dockerManifestFile) {
		return nil
	}
	// containerd follows index.json; Docker and Rancher's agent follow manifest.json.
	entry, listed := entries[image.name]
	switch {
	case len(image.documents) == 0:
		return fmt.Errorf("%s names it, but %s does not", dockerManifestFile, ocispec.ImageIndexFile)
	case !listed:
		return fmt.Errorf("%s names it, but %s does not", ocispec.ImageIndexFile, dockerManifestFile)
	}
	var docker savedImage
	if err := a.loadEntry(&docker, entry); err != nil {
		return fmt.Errorf("%s: %w", dockerManifestFile, err)
	}
	// For an image with several platforms, the two files may each choose another platform.
	if len(image.documents) == 1 && (docker.config != image.config || !slices.Equal(docker.layers, image.layers)) {
		return fmt.Errorf("%s and %s give it different content", ocispec.ImageIndexFile, dockerManifestFile)
	}
	return nil
}
