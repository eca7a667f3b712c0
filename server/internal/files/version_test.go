package files_test

import (
	"net/http"
	"net/url"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/harvester-upgrade-repo/upgrade-repo/repo/api"
	"github.com/harvester-upgrade-repo/upgrade-repo/server"
	"github.com/harvester-upgrade-repo/upgrade-repo/server/internal/servertest"
)

func TestVersionPointsAtAnISOWithItsSum(t *testing.T) {
	iso := servertest.SampleISOBytes(t)
	padded := servertest.WriteTemp(t, "disk.img", append(iso, make([]byte, 1<<20)...))
	for _, expected := range []string{"", servertest.SHA512(iso)} {
		release := servertest.OpenRelease(t, padded)
		release.SHA512 = expected
		s := servertest.Start(t, server.Config{Releases: []server.Release{release}})
		version := s.Version("/version.yaml")
		assert.Equal(t, "v1.8.0", version.Name)
		assert.Equal(t, version.ISOChecksum, servertest.SHA512([]byte(s.Get(strings.TrimPrefix(version.ISOURL, s.URL)).Body)))

		state := servertest.GetJSON[api.Status](s, "/api/v1/status").Checksum.State
		assert.Equal(t, map[bool]api.ChecksumState{true: api.ChecksumComputed, false: api.ChecksumVerified}[expected == ""], state)
	}

	behindProxy := servertest.Start(t, server.Config{ExternalURL: &url.URL{Scheme: "https", Host: "proxy.example", Path: "/repo/"}})
	assert.Equal(t, api.ChecksumUnchecked, servertest.GetJSON[api.Status](behindProxy, "/api/v1/status").Checksum.State)
	assert.Equal(t, "https://proxy.example/repo/iso/harvester-v1.8.0-amd64.iso", behindProxy.Version("/version.yaml").ISOURL)
}

func TestVersionComesBackWithTheISO(t *testing.T) {
	iso := servertest.SampleISOBytes(t)
	path := servertest.WriteTemp(t, "harvester.iso", iso)
	s := servertest.Start(t, server.Config{Releases: []server.Release{servertest.OpenRelease(t, path)}, LazyIndex: true})
	require.NoError(t, os.Truncate(path, 100_000))
	assert.Equal(t, http.StatusServiceUnavailable, s.Get("/version.yaml").Status)

	require.NoError(t, os.WriteFile(path, iso, 0o644))
	s.AwaitStatus("/version.yaml", http.StatusOK)
	assert.Equal(t, servertest.SHA512(iso), s.Version("/version.yaml").ISOChecksum)
}
