package metadata_test

import (
	"strings"
	"testing"
	"testing/fstest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/harvester-upgrade-repo/upgrade-repo/metadata"
)

const releaseFile = `harvester: 01234567
installer: 1234e56
kubevirt: 1.10
minUpgradableVersion: ''
future: [yes, null]
rancherDependencies:
  fleet:
    chart: 108.0.0+up0.14.0
`

func TestParseReleaseKeepsLiteralTextAndUnknownKeys(t *testing.T) {
	for form, data := range savedForms(t, releaseFile) {
		release, err := metadata.ParseRelease(data)
		require.NoError(t, err, form)
		assert.Equal(t, map[string]string{
			"harvester": "01234567", "installer": "1234e56", "kubevirt": "1.10", "minUpgradableVersion": "",
			"future.0": "yes", "future.1": "null", "rancherDependencies.fleet.chart": "108.0.0+up0.14.0",
		}, release.Map(), form)
	}
}

func TestParseReleaseOfRealVersions(t *testing.T) {
	for version, minimum := range map[string]string{"v1.0.1": "", "v1.4.0-rc1": "v1.3.2", "v1.5.2": "v1.4.2", "v1.7.0": "v1.6.0"} {
		release, err := metadata.ParseRelease(sharedFile(t, "release-yaml/harvester-release-"+version+".yaml"))
		require.NoError(t, err)
		assert.Equal(t, version, release.Harvester())
		assert.Equal(t, version[1:], release.HarvesterChart())
		assert.Equal(t, "Harvester "+version, release.OS())
		assert.Equal(t, minimum, release.MinUpgradableVersion())
		assert.Contains(t, release.Kubernetes(), "+rke2r")
		assert.NotEmpty(t, release.Get("rancherDependencies.fleet-crd.app"))
	}
}

func TestReadReleaseNamesTheFileAndTheCause(t *testing.T) {
	for content, cause := range map[string]string{
		"":                                  "empty",
		"<!DOCTYPE html><html>":             "HTML",
		"os:\n\tx: y\n":                     "spaces, not tabs",
		"```yaml\nharvester: a\n```\n":      "Markdown",
		"- a\n":                             "expected YAML keys",
		"os: x\n":                           `"harvester"`,
		"harvester: a\nharvester: b\n":      "line 2",
		"harvester: a\n---\nharvester: b\n": "second YAML document",
		"harvester: [\n":                    "not valid YAML",
		"harvester: a\nloop: &x [*x, *x]\n": "too large",
		"harvester: " + strings.Repeat("a", 1<<20): "too large",
	} {
		_, err := metadata.ReadRelease(fstest.MapFS{metadata.ReleasePath: {Data: []byte(content)}})
		assert.ErrorContains(t, err, cause)
		assert.ErrorContains(t, err, metadata.ReleasePath)
	}
	_, err := metadata.ReadRelease(fstest.MapFS{})
	assert.ErrorIs(t, err, metadata.ErrNotHarvester)
}

const bundleFile = `images:
  agent:
    - {list: /rancherd/images/agent.txt, archive: /rancherd/images/agent.tar.zst}
  rke2:
    - {list: /harvester/multus.txt, archive: /harvester/rke2-images-multus.linux-amd64-v1.tar.zst}
    - {list: /harvester/core.txt, archive: //harvester/rke2-images.linux-arm64-v1.tar.zst}
  common:
    - {list: /harvester/repo.txt, archive: /harvester/harvester-repo-images-v1.tar.zst}
`

func TestParseBundle(t *testing.T) {
	for form, data := range savedForms(t, bundleFile) {
		bundle, err := metadata.ParseBundle(data)
		require.NoError(t, err, form)
		assert.Equal(t, []metadata.BundleEntry{
			{Group: "common", Archive: "bundle/harvester/harvester-repo-images-v1.tar.zst", List: "bundle/harvester/repo.txt"},
			{Group: "rke2", Archive: "bundle/harvester/rke2-images-multus.linux-amd64-v1.tar.zst", List: "bundle/harvester/multus.txt"},
			{Group: "rke2", Archive: "bundle/harvester/rke2-images.linux-arm64-v1.tar.zst", List: "bundle/harvester/core.txt"},
			{Group: "agent", Archive: "bundle/rancherd/images/agent.tar.zst", List: "bundle/rancherd/images/agent.txt"},
		}, bundle.Entries, form)
		assert.Equal(t, "arm64", bundle.Architecture(), "the multus archive says amd64 on every ISO")
		assert.False(t, bundle.NetInstall())
		assert.True(t, metadata.Bundle{Entries: bundle.Entries[:1]}.NetInstall())
	}
}

func TestParseBundleOf2021(t *testing.T) {
	bundle, err := metadata.ParseBundle(sharedFile(t, "release-yaml/metadata-2021-excerpt.yaml"))
	require.NoError(t, err)
	assert.Len(t, bundle.Entries, 5)
	assert.Equal(t, "amd64", bundle.Architecture())
}

func TestParseBundleRefusals(t *testing.T) {
	for content, cause := range map[string]string{
		"images: {}":                        "no archives",
		"images: 3":                         "not valid YAML",
		"images: {common: [{list: a.txt}]}": "images.common[0].archive",
		"images: {rke2: [{list: /../../a.txt, archive: a.tar}]}": "inside bundle/",
	} {
		_, err := metadata.ParseBundle([]byte(content))
		assert.ErrorContains(t, err, cause)
	}
}

func FuzzParseYAML(f *testing.F) {
	for _, seed := range []string{releaseFile, bundleFile, versionFile, "a: &a {b: *a}", "---\n---\n"} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		if release, err := metadata.ParseRelease(data); err == nil {
			assert.NotEmpty(t, release.Harvester())
		}
		bundle, _ := metadata.ParseBundle(data)
		for _, entry := range bundle.Entries {
			assert.True(t, strings.HasPrefix(entry.Archive, "bundle/") && !strings.Contains(entry.Archive, "/../"), entry.Archive)
		}
		if version, err := metadata.ParseVersion(data); err == nil {
			_, err := version.Render()
			assert.NoError(t, err)
		}
	})
}
