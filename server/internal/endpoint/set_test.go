package endpoint_test

import (
	"net/http"
	"testing"

	"github.com/google/go-containerregistry/pkg/v1/types"
	"github.com/stretchr/testify/assert"

	"github.com/harvester-upgrade-repo/upgrade-repo/repo/api"
	"github.com/harvester-upgrade-repo/upgrade-repo/repo/repotest"
	"github.com/harvester-upgrade-repo/upgrade-repo/server"
	"github.com/harvester-upgrade-repo/upgrade-repo/server/internal/servertest"
)

func TestSeveralReleases(t *testing.T) {
	s := servertest.StartSources(t, servertest.OldSample.Dir(t), repotest.SampleISO())
	assert.Contains(t, s.Get("/harvester-iso/harvester-release.yaml").Body, "harvester: v1.8.0")
	assert.Contains(t, s.Get("/releases/v1.7.1/harvester-iso/harvester-release.yaml").Body, "harvester: v1.7.1")
	for _, saved := range append(servertest.OldSample.Images(), servertest.NewSample.Images()...) {
		servertest.RequireValid(t, s.Pull(saved.Name), saved, types.OCILayerZStd)
	}
	assert.Equal(t, http.StatusNotFound, s.Get("/releases/v1.8.0/v2/rancher/harvester/manifests/v1.7.1").Status)
	assert.Len(t, servertest.GetJSON[api.Images](s, "/api/v1/images").Images, len(servertest.NewSample.Names()), "a preload must get one release's images")
	assert.Equal(t, s.URL+"/releases/v1.8.0/iso/harvester-v1.8.0-amd64.iso", s.Version("/releases/v1.8.0/version.yaml").ISOURL)
	assert.Contains(t, s.Get("/releases/v1.7.1/version.yaml").Body, "served from a directory")

	_, err := server.New(server.Config{Releases: []server.Release{servertest.OpenRelease(t, servertest.NewSample.Dir(t)), servertest.OpenRelease(t, repotest.SampleISO())}})
	assert.ErrorContains(t, err, "are both Harvester v1.8.0")
}

func TestTheNewestReleaseCandidateOwnsTheRoot(t *testing.T) {
	var locations []string
	for _, version := range []string{"v1.8.0-rc9", "v1.8.0-rc10", "v1.8.0-rc2"} {
		locations = append(locations, repotest.Release{Version: version, Archives: servertest.NewSample.Archives[:1]}.Dir(t))
	}
	s := servertest.StartSources(t, locations...)
	var order []string
	for _, release := range servertest.GetJSON[api.Status](s, "/api/v1/status").Releases {
		order = append(order, release.Version)
	}
	assert.Equal(t, []string{"v1.8.0-rc10", "v1.8.0-rc9", "v1.8.0-rc2"}, order)
	assert.Equal(t, "v1.8.0-rc10", servertest.GetJSON[api.Release](s, "/api/v1/release").Version())
}
