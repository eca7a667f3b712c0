package server_test

import (
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/harvester-upgrade-repo/upgrade-repo/isotool"
	"github.com/harvester-upgrade-repo/upgrade-repo/repo/repotest"
	"github.com/harvester-upgrade-repo/upgrade-repo/server"
	"github.com/harvester-upgrade-repo/upgrade-repo/server/internal/servertest"
)

// openNames returns the base name and the expected sum of each source that OpenReleases opens.
func openNames(t *testing.T, options server.OpenOptions, locations ...string) (opened []string) {
	t.Helper()
	releases, err := server.OpenReleases(t.Context(), locations, options)
	require.NoError(t, err)
	for _, release := range releases {
		opened = append(opened, filepath.Base(release.Source().Name())+" "+release.SHA512)
		require.NoError(t, release.Source().Close())
	}
	return opened
}

func TestOpenReleasesExpandsAFolderOfISOs(t *testing.T) {
	folder, unpacked := t.TempDir(), servertest.OldSample.Dir(t)
	for _, name := range []string{"a.iso", "B.ISO", "._a.iso", "a.iso.sha512"} {
		require.NoError(t, os.WriteFile(filepath.Join(folder, name), servertest.SampleISOBytes(t), 0o644))
	}
	sumByName := func(location string) (string, error) { return "sum of " + filepath.Base(location), nil }
	assert.Equal(t, []string{"B.ISO sum of B.ISO", "a.iso sum of a.iso"}, openNames(t, server.OpenOptions{SHA512: sumByName}, folder))

	require.NoError(t, os.WriteFile(filepath.Join(unpacked, "inner.iso"), nil, 0o644))
	assert.Equal(t, []string{filepath.Base(unpacked) + " "}, openNames(t, server.OpenOptions{}, unpacked))
}

func TestOpenReleasesRefusesOptionsThatDoNotFit(t *testing.T) {
	iso := repotest.SampleISO()
	oneSum := server.OpenOptions{SHA512: func(string) (string, error) { return servertest.SHA512(nil), nil }}
	validator := server.OpenOptions{IfMatch: `"v1"`}
	for _, c := range []struct {
		locations []string
		options   server.OpenOptions
		want      error
	}{
		{[]string{iso, iso}, oneSum, server.ErrSharedChecksum},
		{[]string{servertest.NewSample.Dir(t)}, oneSum, server.ErrChecksumOfDirectory},
		{[]string{iso}, validator, server.ErrIfMatchNeedsOneURL},
		{[]string{"http://127.0.0.1:1/a.iso", "http://127.0.0.1:1/b.iso"}, validator, server.ErrIfMatchNeedsOneURL},
	} {
		releases, err := server.OpenReleases(t.Context(), c.locations, c.options)
		assert.ErrorIs(t, err, c.want)
		assert.Empty(t, releases)
	}
}

func TestOpenReleasesUsesTheClientAndTheValidator(t *testing.T) {
	origin := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("ETag", `"v2"`)
		http.ServeFile(w, r, repotest.SampleISO())
	}))
	defer origin.Close()
	options := server.OpenOptions{IfMatch: `"v2"`, HTTPClient: func(string) (*http.Client, error) { return origin.Client(), nil }}
	assert.Equal(t, []string{"a.iso "}, openNames(t, options, origin.URL+"/a.iso"))

	options.IfMatch = `"v1"`
	_, err := server.OpenReleases(t.Context(), []string{origin.URL + "/a.iso"}, options)
	assert.ErrorIs(t, err, isotool.ErrChanged)
}
