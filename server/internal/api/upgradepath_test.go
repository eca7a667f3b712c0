package api_test

import (
	"net/http"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/harvester-upgrade-repo/upgrade-repo/repo/api"
	"github.com/harvester-upgrade-repo/upgrade-repo/server/internal/servertest"
)

func TestUpgradePathGivesLayersOnceIndexedAndStartsNoIndex(t *testing.T) {
	s := newDescribedServer(t, servertest.OldSample, servertest.NewSample)
	s.ask("upgrade-path", "", http.StatusBadRequest)
	path := answerOf[api.UpgradePath](s, "upgrade-path?from=v1.5.2", "")
	require.Equal(t, []string{"v1.6.1", "v1.7.1", "v1.8.0"}, path.Path)
	assert.False(t, path.Complete)
	assert.Equal(t, "v1.7.1 is not indexed yet", path.Hops[2].BytesUnknown)
	assert.Positive(t, path.Hops[2].ArchiveBytes)
	for _, archive := range answerOf[api.Status](s, "status", "").Archives {
		assert.Equal(t, api.IndexPending, archive.State)
	}

	require.NoError(t, s.Catalog().Wait(t.Context()))
	path = answerOf[api.UpgradePath](s, "upgrade-path?from=v1.7.1", "")
	require.NotNil(t, path.Hops[0].Layers)
	assert.Positive(t, path.Hops[0].Layers.Added)

	path = answerOf[api.UpgradePath](s, "upgrade-path?from=v1.7.1&arch=arm64", "")
	assert.False(t, path.Complete)
	assert.Len(t, path.Warnings, 2)
}

func TestUpgradePathUnderAPrefixEndsAtThatRelease(t *testing.T) {
	running := servertest.StartSources(t, servertest.OldSample.Dir(t), servertest.NewSample.Dir(t))
	path := servertest.GetJSON[api.UpgradePath](running, "/releases/v1.7.1/api/v1/upgrade-path?from=v1.6.0")
	assert.Equal(t, []string{"v1.7.1"}, path.Path)
}
