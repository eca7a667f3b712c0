//go:build compat && integration

package compat

import (
	"crypto/sha512"
	"encoding/hex"
	"encoding/json"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
	"github.com/stretchr/testify/require"

	"github.com/harvester-upgrade-repo/upgrade-repo/metadata"
	"github.com/harvester-upgrade-repo/upgrade-repo/repo/api"
	"github.com/harvester-upgrade-repo/upgrade-repo/repo/repotest"
)

// sampleFolder returns a folder with the sample releases as old.iso and new.iso.
func sampleFolder(t *testing.T) string {
	dir := t.TempDir()
	v171, v180 := repotest.Sample()
	require.NoError(t, v171.WriteISO(filepath.Join(dir, "old.iso")))
	require.NoError(t, v180.WriteISO(filepath.Join(dir, "new.iso")))
	return dir
}

func (s *session) read(name string) []byte {
	s.t.Helper()
	data, err := os.ReadFile(filepath.Join(s.dir, name))
	require.NoError(s.t, err)
	return data
}

func (s *session) write(name string, data []byte) {
	s.t.Helper()
	require.NoError(s.t, os.WriteFile(filepath.Join(s.dir, name), data, 0o644))
}

func sha512Of(data []byte) string {
	sum := sha512.Sum512(data)
	return hex.EncodeToString(sum[:])
}

func decode[T any](t *testing.T, document []byte) (value T) {
	t.Helper()
	require.NoError(t, json.Unmarshal(document, &value), "%s", document)
	return value
}

type answer struct {
	status    int
	mediaType string
	body      []byte
}

// ask follows no redirect.
func ask(t *testing.T, method, url, body string) answer {
	t.Helper()
	request, err := http.NewRequestWithContext(t.Context(), method, url, strings.NewReader(body))
	require.NoError(t, err)
	response, err := http.DefaultTransport.RoundTrip(request)
	require.NoError(t, err)
	defer response.Body.Close()
	data, err := io.ReadAll(response.Body)
	require.NoError(t, err)
	mediaType, _, _ := strings.Cut(response.Header.Get("Content-Type"), ";")
	return answer{response.StatusCode, mediaType, data}
}

func get(t *testing.T, url string) []byte {
	t.Helper()
	got := ask(t, http.MethodGet, url, "")
	require.Equal(t, http.StatusOK, got.status, "%s: %.200s", url, got.body)
	return got.body
}

// pullAll fetches every manifest and blob of a server's images, checks each against its digest,
// and returns the digests.
func pullAll(t *testing.T, server string) facts {
	t.Helper()
	digests := facts{}
	for _, image := range decode[api.Images](t, get(t, server+"/api/v1/images")).Images {
		name, _ := metadata.SplitName(image.Name)
		_, repository, _ := strings.Cut(name, "/")
		pull := func(kind, part string, descriptor ocispec.Descriptor) {
			content := get(t, server+"/v2/"+repository+"/"+kind+"/"+descriptor.Digest.String())
			require.Equal(t, descriptor.Digest, digest.FromBytes(content), "%s of %s", part, image.Name)
			digests[image.Name+" "+part] = descriptor.Digest.String()
		}
		pull("manifests", "manifest", image.Manifest)
		pull("manifests", "original manifest", image.OriginalManifest)
		pull("blobs", "config", image.Config)
		for _, layer := range image.Layers {
			pull("blobs", "layer "+layer.DiffID.String(), layer.Blob)
			pull("blobs", "original layer "+layer.DiffID.String(), layer.Original)
		}
	}
	require.NotEmpty(t, digests)
	return digests
}
