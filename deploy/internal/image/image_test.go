package image_test

import (
	"archive/tar"
	"crypto/x509"
	"io"
	"log"
	"net/http/httptest"
	"os"
	"path/filepath"
	"testing"

	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/registry"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
	"github.com/google/go-containerregistry/pkg/v1/validate"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/harvester-upgrade-repo/upgrade-repo/deploy/internal/image"
)

func build(t *testing.T, architecture string) v1.Image {
	t.Helper()
	dir := t.TempDir()
	for _, program := range []string{"isotool", "upgrade-manager"} {
		require.NoError(t, os.WriteFile(filepath.Join(dir, program), []byte(program+" for "+architecture), 0o600))
	}
	built, err := image.Build(dir, architecture, "v1.2.3")
	require.NoError(t, err)
	return built
}

func digest(t *testing.T, image v1.Image) v1.Hash {
	t.Helper()
	hash, err := image.Digest()
	require.NoError(t, err)
	return hash
}

func TestArchiveHoldsOnlyTheProgramsAndRoots(t *testing.T) {
	const reference = "registry.example/upgrade-repo:v1.2.3"
	path := filepath.Join(t.TempDir(), "image.tar")
	require.NoError(t, image.Save(path, reference, build(t, "arm64")))
	saved, err := tarball.ImageFromPath(path, new(name.MustParseReference(reference).(name.Tag)))
	require.NoError(t, err)
	require.NoError(t, validate.Image(saved))

	files, modes := map[string][]byte{}, map[string]int64{}
	members := tar.NewReader(mutate.Extract(saved))
	for header, err := members.Next(); err != io.EOF; header, err = members.Next() { //nolint:errorlint // Next returns it bare
		require.NoError(t, err)
		if header.Typeflag == tar.TypeReg {
			modes[header.Name] = header.Mode
			files[header.Name], err = io.ReadAll(members)
			require.NoError(t, err)
		}
	}
	const roots = "etc/ssl/certs/ca-certificates.crt"
	assert.Equal(t, map[string]int64{"usr/bin/isotool": 0o755, "usr/bin/upgrade-manager": 0o755, roots: 0o644}, modes)
	assert.Equal(t, "isotool for arm64", string(files["usr/bin/isotool"]))
	assert.True(t, x509.NewCertPool().AppendCertsFromPEM(files[roots]))
}

func TestSameProgramsGiveTheSameDigest(t *testing.T) {
	first := digest(t, build(t, "amd64"))
	assert.Equal(t, first, digest(t, build(t, "amd64")))
}

func TestPushServesEachPlatformItsImage(t *testing.T) {
	server := httptest.NewServer(registry.New(registry.Logger(log.New(io.Discard, "", 0))))
	defer server.Close()
	reference := server.Listener.Addr().String() + "/upgrade-repo:v1.2.3"
	built := map[string]v1.Image{"amd64": build(t, "amd64"), "arm64": build(t, "arm64")}
	require.NoError(t, image.Push(reference, built["amd64"], built["arm64"]))

	tag, err := name.NewTag(reference)
	require.NoError(t, err)
	for architecture, want := range built {
		pulled, err := remote.Image(tag, remote.WithPlatform(v1.Platform{OS: "linux", Architecture: architecture}))
		require.NoError(t, err)
		assert.Equal(t, digest(t, want), digest(t, pulled), architecture)
	}
}

func TestBadInputIsNamed(t *testing.T) {
	_, err := image.Build(t.TempDir(), "amd64", "v1.2.3")
	require.ErrorContains(t, err, "isotool")
	require.ErrorContains(t, image.Save(filepath.Join(t.TempDir(), "image.tar"), "untagged", build(t, "amd64")), "REGISTRY/REPOSITORY:TAG")
}
