package export

import (
	"archive/tar"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"path"
	"slices"
	"time"

	"github.com/distribution/reference"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
	"github.com/opencontainers/go-digest"
	"github.com/opencontainers/image-spec/specs-go"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/harvester-upgrade-repo/upgrade-repo/metadata"
	"github.com/harvester-upgrade-repo/upgrade-repo/repo"
	"github.com/harvester-upgrade-repo/upgrade-repo/repo/api"
)

const (
	containerdNameAnnotation = "io.containerd.image.name"
	dockerManifestFile       = "manifest.json"
	tarOverhead              = 1024 // per member, at most
)

// layout is everything that goes into an archive, in order.
type layout struct {
	catalog *repo.Catalog
	names   []string
	index   ocispec.Index
	docker  tarball.Manifest
	blobs   []blob
	seen    map[digest.Digest]bool
	// size is about that of the tar, and packedSize that of its compressed form.
	size, packedSize int64
}

// blob comes from its repository in the catalog, unless its Data is set.
type blob struct {
	ocispec.Descriptor
	repository string
}

func planLayout(ctx context.Context, catalog *repo.Catalog, names []string) (*layout, error) {
	l := &layout{catalog: catalog, names: names, seen: map[digest.Digest]bool{}}
	l.index = ocispec.Index{Versioned: specs.Versioned{SchemaVersion: 2}, MediaType: ocispec.MediaTypeImageIndex}
	for _, name := range names {
		image, err := catalog.Image(ctx, name)
		if err == nil {
			err = l.addImage(image)
		}
		if err != nil {
			return nil, err
		}
	}
	return l, nil
}

// addImage takes the layers as the ISO's archive has them: Docker before 23 reads no zstd layer.
func (l *layout) addImage(image api.Image) error {
	repository, _ := metadata.SplitName(image.Name)
	entry := tarball.Descriptor{Config: l.addBlob(image.Config, repository, image.Config.Size), Layers: []string{}}
	layers := []ocispec.Descriptor{}
	for _, layer := range image.Layers {
		entry.Layers = append(entry.Layers, l.addBlob(layer.Original, repository, layer.Blob.Size))
		layers = append(layers, layer.Original)
	}
	manifest := image.OriginalManifest
	if manifest.MediaType != ocispec.MediaTypeImageManifest { // skopeo accepts only OCI manifests in a layout.
		data, err := json.Marshal(ocispec.Manifest{Versioned: l.index.Versioned, MediaType: ocispec.MediaTypeImageManifest, Config: image.Config, Layers: layers})
		if err != nil {
			return err
		}
		manifest = ocispec.Descriptor{MediaType: ocispec.MediaTypeImageManifest, Digest: digest.FromBytes(data), Size: int64(len(data)), Data: data}
	}
	l.addBlob(manifest, repository, manifest.Size)
	manifest.Data = nil
	manifest.Annotations = map[string]string{containerdNameAnnotation: image.Name, ocispec.AnnotationRefName: image.Name}
	l.index.Manifests = append(l.index.Manifests, manifest)

	// Docker has one entry for each image, with all its tags.
	at := slices.IndexFunc(l.docker, func(other tarball.Descriptor) bool { return other.Config == entry.Config })
	if at < 0 {
		at, l.docker = len(l.docker), append(l.docker, entry)
	}
	named, err := reference.ParseNormalizedNamed(image.Name)
	if _, tagged := named.(reference.Tagged); tagged {
		l.docker[at].RepoTags = append(l.docker[at].RepoTags, reference.FamiliarString(named))
	}
	return err
}

// addBlob returns the blob's path in the archive.
func (l *layout) addBlob(descriptor ocispec.Descriptor, repository string, packedSize int64) string {
	if !l.seen[descriptor.Digest] {
		l.seen[descriptor.Digest] = true
		l.blobs = append(l.blobs, blob{descriptor, repository})
		l.size += descriptor.Size + tarOverhead
		l.packedSize += packedSize
	}
	return blobPath(descriptor.Digest)
}

func blobPath(blob digest.Digest) string {
	return path.Join(ocispec.ImageBlobsDir, blob.Algorithm().String(), blob.Encoded())
}

// writeMembers puts the indexes first, where a reader finds them without decoding everything.
// That order is also how isExport recognises the archives of every version.
func (l *layout) writeMembers(ctx context.Context, archive *tar.Writer) error {
	if err := writeJSON(archive, dockerManifestFile, l.docker); err != nil {
		return err
	}
	if err := writeJSON(archive, ocispec.ImageIndexFile, l.index); err != nil {
		return err
	}
	if err := writeJSON(archive, ocispec.ImageLayoutFile, ocispec.ImageLayout{Version: ocispec.ImageLayoutVersion}); err != nil {
		return err
	}
	for _, dir := range []string{"blobs/", "blobs/sha256/"} {
		if err := archive.WriteHeader(&tar.Header{Typeflag: tar.TypeDir, Name: dir, Mode: 0o755, ModTime: time.Unix(0, 0)}); err != nil {
			return err
		}
	}
	for _, b := range l.blobs {
		if err := l.writeBlob(ctx, archive, b); err != nil {
			return err
		}
	}
	return nil
}

func (l *layout) writeBlob(ctx context.Context, archive *tar.Writer, b blob) error {
	if b.Data != nil {
		return writeMember(archive, blobPath(b.Digest), b.Data)
	}
	content, err := l.catalog.OpenBlob(ctx, b.repository, b.Digest)
	if err != nil {
		return err
	}
	defer content.Close()
	content.SetContext(ctx)
	if err := archive.WriteHeader(fileHeader(blobPath(b.Digest), b.Size)); err != nil {
		return err
	}
	verifier := b.Digest.Verifier()
	if _, err := content.CopyRange(io.MultiWriter(archive, verifier), 0, b.Size); err != nil {
		return fmt.Errorf("copying %s of %s: %w", b.Digest, b.repository, err)
	}
	if !verifier.Verified() {
		return fmt.Errorf("blob %s of %s no longer matches its digest; verify the source", b.Digest, b.repository)
	}
	return nil
}

func writeJSON[T any](archive *tar.Writer, name string, document T) error {
	data, err := json.Marshal(document)
	if err != nil {
		return err
	}
	return writeMember(archive, name, data)
}

func writeMember(archive *tar.Writer, name string, data []byte) error {
	if err := archive.WriteHeader(fileHeader(name, int64(len(data)))); err != nil {
		return err
	}
	_, err := archive.Write(data)
	return err
}

func fileHeader(name string, size int64) *tar.Header {
	return &tar.Header{Typeflag: tar.TypeReg, Name: name, Size: size, Mode: 0o644, ModTime: time.Unix(0, 0)}
}
