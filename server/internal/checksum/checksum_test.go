package checksum_test

import (
	"net"
	"net/http"
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/harvester-upgrade-repo/upgrade-repo/isotool"
	"github.com/harvester-upgrade-repo/upgrade-repo/repo/api"
	"github.com/harvester-upgrade-repo/upgrade-repo/repo/repotest"
	"github.com/harvester-upgrade-repo/upgrade-repo/server"
	"github.com/harvester-upgrade-repo/upgrade-repo/server/internal/servertest"
)

func TestAWrongSumServesNothing(t *testing.T) {
	release := servertest.OpenRelease(t, repotest.SampleISO())
	release.SHA512 = servertest.SHA512(nil)
	config := server.Config{Releases: []server.Release{release}}
	s := servertest.Start(t, config)
	for _, path := range []string{"/readyz", servertest.Squashfs, servertest.ShellManifest, "/api/v1/release", "/iso/harvester-v1.8.0-amd64.iso", "/version.yaml"} {
		assert.Equal(t, http.StatusServiceUnavailable, s.Get(path).Status, path)
	}
	assert.Equal(t, api.ChecksumMismatch, servertest.GetJSON[api.Status](s, "/api/v1/status").Checksum.State)

	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	var mismatch *isotool.MismatchError
	require.ErrorAs(t, servertest.New(t, config).Serve(t.Context(), listener), &mismatch)
	assert.Equal(t, servertest.SHA512(servertest.SampleISOBytes(t)), mismatch.Actual)
}

func TestAnISOThatHasChangedIsNoLongerCalledVerified(t *testing.T) {
	iso := servertest.SampleISOBytes(t)
	path := servertest.WriteTemp(t, "harvester.iso", iso)
	release := servertest.OpenRelease(t, path)
	release.SHA512 = servertest.SHA512(iso)
	s := servertest.Start(t, server.Config{Releases: []server.Release{release}, LazyIndex: true})
	s.AwaitStatus("/readyz", http.StatusOK)
	require.Equal(t, api.ChecksumVerified, servertest.GetJSON[api.Status](s, "/api/v1/status").Checksum.State)

	require.NoError(t, os.Truncate(path, 1000))
	sum := servertest.GetJSON[api.Status](s, "/api/v1/status").Checksum
	assert.Equal(t, api.ChecksumUnchecked, sum.State)
	assert.Empty(t, sum.Actual)
}
