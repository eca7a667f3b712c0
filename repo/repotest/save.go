package repotest

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/opencontainers/go-digest"
	"github.com/opencontainers/image-spec/specs-go"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
)

// savedImage is an entry of manifest.json.
type savedImage struct {
	Config   string
	RepoTags []string
	Layers   []string
}

// members collects an archive's files, which Docker writes in the order of their names.
type members map[string]File

func (m members) add(path string, data []byte) string {
	m[path] = File{Path: path, Data: data}
	return path
}

func (m members) addBlob(mediaType string, data []byte) ocispec.Descriptor {
	descriptor := ocispec.Descriptor{MediaType: mediaType, Digest: digest.FromBytes(data), Size: int64(len(data))}
	m.add(blobPath(descriptor), data)
	return descriptor
}

func (m members) sorted() []File {
	return slices.SortedFunc(maps.Values(m), func(a, b File) int { return strings.Compare(a.Path, b.Path) })
}

func blobPath(descriptor ocispec.Descriptor) string {
	return "blobs/sha256/" + descriptor.Digest.Encoded()
}

func familiarName(image Image) []string {
	return []string{strings.TrimPrefix(strings.TrimPrefix(image.Name, "docker.io/"), "library/")}
}

func saveLegacy(images []Image) []File {
	files, firstSeen := members{}, map[digest.Digest]string{}
	var saved []savedImage
	for _, image := range images {
		entry := savedImage{Config: files.add(image.ID().Encoded()+".json", image.configJSON()), RepoTags: familiarName(image)}
		for i, layer := range image.Layers {
			id := digest.FromString(fmt.Sprint(image.Name, i)).Encoded()
			files.add(id+"/VERSION", []byte("1.0"))
			files.add(id+"/json", fmt.Appendf(nil, `{"id":%q}`, id))
			path := id + "/layer.tar"
			if target, repeated := firstSeen[layer.DiffID()]; repeated {
				files[path] = File{Path: path, Link: "../" + target}
			} else {
				firstSeen[layer.DiffID()] = files.add(path, layer)
			}
			entry.Layers = append(entry.Layers, path)
		}
		saved = append(saved, entry)
	}
	files.add("manifest.json", must(json.Marshal(saved)))
	return files.sorted()
}

func saveCrane(images []Image) []File {
	files := members{}
	var saved []savedImage
	for _, image := range images {
		entry := savedImage{Config: files.add(image.ID().String(), image.configJSON()), RepoTags: familiarName(image)}
		for _, layer := range image.Layers {
			packed := gzipped(layer)
			entry.Layers = append(entry.Layers, files.add(digest.FromBytes(packed).Encoded()+".tar.gz", packed))
		}
		saved = append(saved, entry)
	}
	files.add("manifest.json", must(json.Marshal(saved)))
	return files.sorted()
}

func saveLayout(images []Image, containerdStore bool) []File {
	files := members{}
	var saved []savedImage
	var tagged []ocispec.Descriptor
	for _, image := range images {
		manifest := ocispec.Manifest{
			Versioned: specs.Versioned{SchemaVersion: 2},
			MediaType: ocispec.MediaTypeImageManifest,
			Config:    files.addBlob(ocispec.MediaTypeImageConfig, image.configJSON()),
		}
		entry := savedImage{Config: blobPath(manifest.Config), RepoTags: familiarName(image)}
		for _, layer := range image.Layers {
			mediaType, data := ocispec.MediaTypeImageLayer, []byte(layer)
			if containerdStore {
				mediaType, data = ocispec.MediaTypeImageLayerGzip, gzipped(layer)
			}
			blob := files.addBlob(mediaType, data)
			manifest.Layers = append(manifest.Layers, blob)
			entry.Layers = append(entry.Layers, blobPath(blob))
		}
		top := files.addBlob(manifest.MediaType, must(json.Marshal(manifest)))
		if containerdStore {
			top = files.addBlob(ocispec.MediaTypeImageIndex, indexJSON(amongAbsentPlatforms(top, image)))
		}
		top.Annotations = map[string]string{
			"io.containerd.image.name": image.Name,
			ocispec.AnnotationRefName:  image.Name[strings.LastIndex(image.Name, ":")+1:],
		}
		saved, tagged = append(saved, entry), append(tagged, top)
	}
	files.add(ocispec.ImageIndexFile, indexJSON(tagged))
	files.add("manifest.json", must(json.Marshal(saved)))
	files.add(ocispec.ImageLayoutFile, must(json.Marshal(ocispec.ImageLayout{Version: ocispec.ImageLayoutVersion})))
	return files.sorted()
}

func amongAbsentPlatforms(present ocispec.Descriptor, image Image) []ocispec.Descriptor {
	present.Platform = new(image.platform())
	absent, attestation := present, present
	absent.Digest, absent.Platform = digest.FromString("s390x"), &ocispec.Platform{OS: "linux", Architecture: "s390x"}
	attestation.Digest, attestation.Platform = digest.FromString("attestation"), &ocispec.Platform{OS: "unknown", Architecture: "unknown"}
	return []ocispec.Descriptor{absent, present, attestation}
}

func indexJSON(manifests []ocispec.Descriptor) []byte {
	return must(json.Marshal(ocispec.Index{
		Versioned: specs.Versioned{SchemaVersion: 2},
		MediaType: ocispec.MediaTypeImageIndex,
		Manifests: manifests,
	}))
}
