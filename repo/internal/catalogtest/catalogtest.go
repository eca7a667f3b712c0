// Package catalogtest opens made releases for the tests of the packages that consume a catalog.
package catalogtest

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/harvester-upgrade-repo/upgrade-repo/isotool"
	"github.com/harvester-upgrade-repo/upgrade-repo/repo"
	"github.com/harvester-upgrade-repo/upgrade-repo/repo/repotest"
)

// Open returns the release's catalog, over an empty cache.
func Open(t testing.TB, made repotest.Release) *repo.Catalog {
	t.Helper()
	source, err := isotool.Open(t.Context(), made.Dir(t), isotool.Options{})
	require.NoError(t, err)
	release, err := repo.ReadRelease(source)
	require.NoError(t, err)
	indexer := repo.NewIndexer(t.TempDir(), nil)
	t.Cleanup(func() {
		require.NoError(t, indexer.Close())
		require.NoError(t, source.Close())
	})
	return indexer.Catalog(release)
}

// EveryForm returns a release with an archive in each form, and an image with two names.
func EveryForm() repotest.Release {
	_, release := repotest.Sample()
	for i, form := range []repotest.Form{repotest.FormOCI, repotest.FormLegacy, repotest.FormContainerd, repotest.FormCrane} {
		release.Archives[i].Form = form
	}
	twin := release.Archives[0].Images[0]
	twin.Name += "-twin"
	release.Archives[0].Images = append(release.Archives[0].Images, twin)
	return release
}
