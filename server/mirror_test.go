package server_test

import (
	"bytes"
	"compress/gzip"
	"crypto/sha256"
	"crypto/sha512"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-containerregistry/pkg/v1/types"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/harvester-upgrade-repo/upgrade-repo/isotool"
	"github.com/harvester-upgrade-repo/upgrade-repo/metadata"
	"github.com/harvester-upgrade-repo/upgrade-repo/repo/api"
	"github.com/harvester-upgrade-repo/upgrade-repo/repo/repotest"
	"github.com/harvester-upgrade-repo/upgrade-repo/server"
)

func sha512Of(data []byte) string { return fmt.Sprintf("%x", sha512.Sum512(data)) }

func (r running) version(path string) metadata.Version {
	r.t.Helper()
	version, err := metadata.ParseVersion([]byte(r.get(path).body))
	require.NoError(r.t, err)
	return version
}

func TestSeveralReleases(t *testing.T) {
	s := servingSources(t, oldSample.Dir(t), repotest.SampleISO())
	assert.Contains(t, s.get("/harvester-iso/harvester-release.yaml").body, "harvester: v1.8.0")
	assert.Contains(t, s.get("/releases/v1.7.1/harvester-iso/harvester-release.yaml").body, "harvester: v1.7.1")
	for _, saved := range append(oldSample.Images(), newSample.Images()...) {
		requireValid(t, s.pull(saved.Name), saved, types.OCILayerZStd)
	}
	assert.Equal(t, http.StatusNotFound, s.get("/releases/v1.8.0/v2/rancher/harvester/manifests/v1.7.1").status)
	assert.Len(t, jsonAt[api.Images](s, "/api/v1/images").Images, len(newSample.Names()), "a preload must get one release's images")
	assert.Equal(t, s.URL+"/releases/v1.8.0/iso/harvester-v1.8.0-amd64.iso", s.version("/releases/v1.8.0/version.yaml").ISOURL)
	assert.Contains(t, s.get("/releases/v1.7.1/version.yaml").body, "served from a directory")

	_, err := server.New(server.Config{Releases: []server.Release{releaseAt(t, newSample.Dir(t)), releaseAt(t, repotest.SampleISO())}})
	assert.ErrorContains(t, err, "are both Harvester v1.8.0")
}

func TestVersionPointsAtAnISOWithItsSum(t *testing.T) {
	iso := sampleISOBytes(t)
	padded := writeTemp(t, "disk.img", append(iso, make([]byte, 1<<20)...))
	for _, expected := range []string{"", sha512Of(iso)} {
		release := releaseAt(t, padded)
		release.SHA512 = expected
		s := serving(t, server.Config{Releases: []server.Release{release}})
		version := s.version("/version.yaml")
		assert.Equal(t, "v1.8.0", version.Name)
		assert.Equal(t, version.ISOChecksum, sha512Of([]byte(s.get(strings.TrimPrefix(version.ISOURL, s.URL)).body)))

		state := jsonAt[api.Status](s, "/api/v1/status").Checksum.State
		assert.Equal(t, map[bool]api.ChecksumState{true: api.ChecksumComputed, false: api.ChecksumVerified}[expected == ""], state)
	}

	behindProxy := serving(t, server.Config{ExternalURL: &url.URL{Scheme: "https", Host: "proxy.example", Path: "/repo/"}})
	assert.Equal(t, api.ChecksumUnchecked, jsonAt[api.Status](behindProxy, "/api/v1/status").Checksum.State)
	assert.Equal(t, "https://proxy.example/repo/iso/harvester-v1.8.0-amd64.iso", behindProxy.version("/version.yaml").ISOURL)
}

func TestVersionComesBackWithTheISO(t *testing.T) {
	iso := sampleISOBytes(t)
	path := writeTemp(t, "harvester.iso", iso)
	s := serving(t, server.Config{Releases: []server.Release{releaseAt(t, path)}, LazyIndex: true})
	require.NoError(t, os.Truncate(path, 100_000))
	assert.Equal(t, http.StatusServiceUnavailable, s.get("/version.yaml").status)

	require.NoError(t, os.WriteFile(path, iso, 0o644))
	s.awaitStatus("/version.yaml", http.StatusOK)
	assert.Equal(t, sha512Of(iso), s.version("/version.yaml").ISOChecksum)
}

func TestAWrongSumServesNothing(t *testing.T) {
	release := releaseAt(t, repotest.SampleISO())
	release.SHA512 = sha512Of(nil)
	config := server.Config{Releases: []server.Release{release}}
	s := serving(t, config)
	for _, path := range []string{"/readyz", squashfs, shellManifest, "/api/v1/release", "/iso/harvester-v1.8.0-amd64.iso", "/version.yaml"} {
		assert.Equal(t, http.StatusServiceUnavailable, s.get(path).status, path)
	}
	assert.Equal(t, api.ChecksumMismatch, jsonAt[api.Status](s, "/api/v1/status").Checksum.State)

	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	var mismatch *isotool.MismatchError
	require.ErrorAs(t, newServer(t, config).Serve(t.Context(), listener), &mismatch)
	assert.Equal(t, sha512Of(sampleISOBytes(t)), mismatch.Actual)
}

func TestExtras(t *testing.T) {
	var chart bytes.Buffer
	packer := gzip.NewWriter(&chart)
	_, err := packer.Write(repotest.Tar(
		repotest.File{Path: "app/charts/sub/Chart.yaml", Data: []byte("name: sub\nversion: 9.0.0\n")},
		repotest.File{Path: "app/Chart.yaml", Data: []byte("apiVersion: v2\nname: app\nversion: 1.2.3\nappVersion: \"1.10\"\n")}))
	require.NoError(t, err)
	require.NoError(t, packer.Close())
	image := repotest.Image{Name: "quay.io/team/app:v1", Layers: []repotest.Layer{repotest.NewLayer(7, 1000)}}
	folder := filepath.Dir(writeTemp(t, "renamed.tgz", chart.Bytes()))
	archive := repotest.Archive{Images: []repotest.Image{image}, Compression: repotest.Gzip}
	require.NoError(t, os.WriteFile(filepath.Join(folder, "images.tgz"), archive.Bytes(), 0o644))

	s := serving(t, server.Config{Extras: []string{folder}, LazyIndex: true})
	requireValid(t, s.pull("team/app:v1"), image, types.OCILayerZStd)
	index := s.get("/charts/index.yaml").body
	for _, line := range []string{"- app-1.2.3.tgz", `appVersion: "1.10"`, fmt.Sprintf("digest: %x", sha256.Sum256(chart.Bytes()))} {
		assert.Contains(t, index, line)
	}
	assert.Equal(t, chart.String(), s.get("/charts/app-1.2.3.tgz").body)

	_, err = server.New(server.Config{Releases: []server.Release{releaseAt(t, repotest.SampleISO())}, Extras: []string{t.TempDir()}})
	assert.ErrorContains(t, err, "holds no OCI layout")
}
