// Package image builds the container image without Docker. The same programs always give the
// same digest. The Dockerfile describes the same image.
package image

import (
	"archive/tar"
	"bytes"
	"encoding/pem"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
	"golang.org/x/crypto/x509roots/fallback/bundle"
)

var programs = []string{"isotool", "upgrade-manager"}

// Build makes the image from the static Linux programs in dir.
func Build(dir, architecture, version string) (v1.Image, error) {
	var files bytes.Buffer
	if err := writeFiles(&files, dir); err != nil {
		return nil, err
	}
	layer, err := tarball.LayerFromOpener(func() (io.ReadCloser, error) {
		return io.NopCloser(bytes.NewReader(files.Bytes())), nil
	}, tarball.WithCompressedCaching)
	if err != nil {
		return nil, err
	}
	base, err := mutate.ConfigFile(empty.Image, &v1.ConfigFile{
		OS: "linux", Architecture: architecture, RootFS: v1.RootFS{Type: "layers"},
		Config: v1.Config{
			User:       "65532:65532",
			Entrypoint: []string{"isotool"},
			Env:        []string{"PATH=/usr/bin", "XDG_CACHE_HOME=/var/cache"},
			Labels: map[string]string{
				"org.opencontainers.image.source":   "https://github.com/harvester-upgrade-repo/upgrade-repo",
				"org.opencontainers.image.licenses": "Apache-2.0",
				"org.opencontainers.image.version":  version,
			},
		},
	})
	if err != nil {
		return nil, err
	}
	return mutate.AppendLayers(base, layer)
}

// Save writes an archive that ctr, docker load and isotool serve --extra all read.
func Save(path, reference string, image v1.Image) error {
	tag, err := name.NewTag(reference, name.StrictValidation)
	if err != nil {
		return fmt.Errorf("image name %q: %w; give it as REGISTRY/REPOSITORY:TAG", reference, err)
	}
	return tarball.WriteToFile(path, tag, image)
}

func writeFiles(out io.Writer, dir string) error {
	type member struct {
		path string
		mode int64
		data []byte
	}
	members := []member{
		{"etc/", 0o755, nil}, {"etc/ssl/", 0o755, nil}, {"etc/ssl/certs/", 0o755, nil},
		{"etc/ssl/certs/ca-certificates.crt", 0o644, publicRoots()},
		{"tmp/", 0o1777, nil}, {"var/", 0o755, nil}, {"var/cache/", 0o1777, nil},
		{"usr/", 0o755, nil}, {"usr/bin/", 0o755, nil},
	}
	for _, program := range programs {
		data, err := os.ReadFile(filepath.Join(dir, program))
		if err != nil {
			return err
		}
		members = append(members, member{"usr/bin/" + program, 0o755, data})
	}

	archive := tar.NewWriter(out)
	for _, m := range members {
		if err := archive.WriteHeader(&tar.Header{Name: m.path, Mode: m.mode, Size: int64(len(m.data))}); err != nil {
			return err
		}
		if _, err := archive.Write(m.data); err != nil {
			return err
		}
	}
	return archive.Close()
}

// publicRoots returns Mozilla's CA roots. The build machine's list is not used, because it could
// hold a private authority.
func publicRoots() (roots []byte) {
	for root := range bundle.Roots() {
		if root.Constraint == nil { // A PEM file cannot express a constraint, so such roots are left out.
			roots = append(roots, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: root.Certificate})...)
		}
	}
	return roots
}
