package repo_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/harvester-upgrade-repo/upgrade-repo/repo"
	"github.com/harvester-upgrade-repo/upgrade-repo/repo/internal/catalogtest"
	"github.com/harvester-upgrade-repo/upgrade-repo/repo/repotest"
)

func TestSelectChoosesImagesAndOnlyTheirArchives(t *testing.T) {
	_, release := repotest.Sample()
	catalog := catalogtest.Open(t, release)
	const harvester, launcher = "docker.io/rancher/harvester:v1.8.0", "registry.suse.com/suse/sles/15.7/virt-launcher:1.7.0"
	for pattern, want := range map[string][]string{
		harvester:                      {harvester},
		"rancher/harvester":            {harvester},
		"rancher/harv*:v1.8.0":         {"docker.io/rancher/harvester-upgrade:v1.8.0", harvester},
		"alpine:3":                     {"docker.io/library/alpine:3"},
		"docker.io/alpine":             {"docker.io/library/alpine:3"},
		"suse/sles/15.7/virt-launcher": {launcher},
		"registry.suse.com/*":          {launcher},
	} {
		chosen, names, err := catalog.Select(pattern, pattern)
		require.NoError(t, err)
		assert.Equal(t, want, names, pattern)
		assert.Len(t, chosen.Status(), 1, pattern)
	}
	for _, pattern := range []string{"", "harvester", "rancher/harvester:v1", "rancher/harvester:v1x8x0", "ghcr.io/rancher/harvester", "(\xff", "docker.io/suse/sles/15.7/virt-launcher"} {
		_, _, err := catalog.Select(harvester, pattern)
		assert.ErrorIs(t, err, repo.ErrUnknown, pattern)
	}
	_, names, err := catalog.Select()
	require.NoError(t, err)
	assert.Equal(t, release.Names(), names)
}
