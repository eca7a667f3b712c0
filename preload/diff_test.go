package preload_test

import (
	"bytes"
	"encoding/json"
	"os"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/harvester-upgrade-repo/upgrade-repo/internal/testkit"
	"github.com/harvester-upgrade-repo/upgrade-repo/metadata"
	"github.com/harvester-upgrade-repo/upgrade-repo/preload"
	"github.com/harvester-upgrade-repo/upgrade-repo/repo/api"
)

func TestDiff(t *testing.T) {
	from := preload.ImageSet{
		Label: "v1", Components: map[string]string{"rancher": "v2.13", "installer": "abc"},
		Names:  []string{"r.io/app:1", "r.io/gone:1", "r.io/same:1", "r.io/suse/vmdp:1", "r.io/app:1"},
		Images: []api.Image{image("r.io/app:1", "base", "old")},
	}
	to := preload.ImageSet{
		Label: "v2", Components: map[string]string{"rancher": "v2.14"},
		Names:  []string{"r.io/same:1", "r.io/app:2", "r.io/new:1"},
		Images: []api.Image{image("r.io/app:2", "base", "new"), image("r.io/new:1", "new", "more")},
	}
	assert.Equal(t, api.Diff{
		From: "v1", To: "v2",
		Components: []api.ComponentChange{{Name: "installer", From: "abc"}, {Name: "rancher", From: "v2.13", To: "v2.14"}},
		Added:      []string{"r.io/app:2", "r.io/new:1"},
		Removed:    []string{"r.io/app:1", "r.io/gone:1", "r.io/suse/vmdp:1"},
		Kept:       []string{"r.io/same:1"},
		Cleanup:    []string{"r.io/app:1", "r.io/gone:1"},
		Retained:   []string{"r.io/suse/vmdp:1"},
		Retagged:   []api.Retag{{Repository: "r.io/app", From: []string{"1"}, To: []string{"2"}}},
		Bytes:      &api.DiffBytes{Added: 2 * zstdSize, Removed: zstdSize, Shared: zstdSize, AddedUnpacked: 2 * plainSize},
	}, preload.Diff(from, to))
}

func TestRealListsGiveTheLoggedCleanup(t *testing.T) {
	lists := os.DirFS(testkit.UpstreamDataOrSkip(t, "lists"))
	read := func(name string) []string {
		names, err := metadata.ReadImageList(lists, name)
		require.NoError(t, err)
		return names
	}
	old := preload.ImageSet{Label: "v1.4.3", Names: read("releases/v1.4.3/image_list_all.txt")}
	list, err := preload.CleanupList(old, release("v1.5.1", read("releases/v1.5.1/image_list_all.txt")...))
	require.NoError(t, err)
	assert.Len(t, list.Remove, 77)
	assert.ElementsMatch(t, read("observed/cleanup-diff-from-v1.4.3.txt"), list.Remove)
}

func TestCleanupListRefusesWhatWouldRemoveNeededImages(t *testing.T) {
	old := preload.ImageSet{Label: "v1.7.1", Names: []string{"r.io/app:1"}}

	netInstall := release("v1.8.0", "r.io/repo:1")
	netInstall.Kind = api.KindNetInstall
	_, err := preload.CleanupList(old, netInstall)
	assert.ErrorIs(t, err, preload.ErrNetInstall)

	emptied := release("v1.8.0", "r.io/repo:1")
	emptied.Archives = append(emptied.Archives, api.Archive{List: "bundle/empty.txt"})
	_, err = preload.CleanupList(old, emptied)
	assert.ErrorIs(t, err, preload.ErrEmptyList)

	_, err = preload.CleanupList(old, release("v1.7.0", "r.io/app:0"))
	assert.ErrorIs(t, err, preload.ErrNewerRelease)
}

func TestCleanupListOrdersVersionsByTheOneRule(t *testing.T) {
	for _, c := range []struct {
		from, to string
		refused  bool
	}{
		{"v1.8.0-rc9", "v1.8.0-rc10", false},
		{"v1.8.0-rc10", "v1.8.0", false},
		{"v1.8.0", "1.8.0", false},
		{"v1.8.0-rc1+b", "v1.8.0-rc1+a", false},
		{"f024f49a", "v1.8.0", false},
		{"v1.8.0", "master-head", false},
		{"old-images.txt", "v1.8.0", false},
		{"v1.8.0-rc10", "v1.8.0-rc9", true},
		{"v1.8.0", "v1.8.0-rc3", true},
		{"v1.10.0", "v1.9.0", true},
	} {
		_, err := preload.CleanupList(preload.ImageSet{Label: c.from}, release(c.to, "r.io/app:0"))
		if c.refused {
			assert.ErrorIs(t, err, preload.ErrNewerRelease, c)
		} else {
			assert.NoError(t, err, c)
		}
	}
}

func TestAllPreviousTakesOnlyOlderVersions(t *testing.T) {
	target := release("v1.7.1", "r.io/app:2")
	target.UpgradeFrom = []string{"v1.6.0", "v1.7.0", "v1.7.2"}
	iso := fstest.MapFS{}
	for _, version := range target.UpgradeFrom {
		iso[metadata.ListArchiveDir+"/"+version+"/image_list_all.txt"] = &fstest.MapFile{Data: []byte("r.io/app:" + version)}
	}
	side, err := preload.PreviousImageSet(target, api.AllPrevious, iso)
	require.NoError(t, err)
	assert.Equal(t, []string{"r.io/app:v1.6.0", "r.io/app:v1.7.0"}, side.Names)
}

func TestParseCleanupList(t *testing.T) {
	list := cleanupList(t, []string{"r.io/app:1"}, "r.io/app:2", "r.io/same:1")
	saved, err := json.MarshalIndent(list, "", " ")
	require.NoError(t, err)

	parsed, err := preload.ParseCleanupList(strings.NewReader("\ufeff" + strings.ReplaceAll(string(saved), "\n", "\r\n")))
	require.NoError(t, err)
	assert.Equal(t, list, parsed)

	for length := range saved {
		_, err := preload.ParseCleanupList(bytes.NewReader(saved[:length]))
		require.Error(t, err, "cut at %d", length)
	}
	for content, cause := range map[string]string{
		strings.Replace(string(saved), `"r.io/app:2",`, "", 1):      "does not match",
		strings.Replace(string(saved), "r.io/app:1", "r.io/a b", 1): "not an image name",
		`{"remove": ["r.io/app:1"]}`:                                "does not name the new release's images",
		`{"error": "no image list"}`:                                "refusal",
	} {
		_, err := preload.ParseCleanupList(strings.NewReader(content))
		assert.ErrorContains(t, err, cause)
	}
}

func TestCheckEligibilityLooksAtTheISOFirst(t *testing.T) {
	full := release("v1.8.0", "r.io/app:1")
	netInstall := full
	netInstall.Kind = api.KindNetInstall
	for rule, answer := range map[string]api.Eligibility{
		"upgrade":            preload.CheckEligibility(full, preload.Cluster{Version: "v1.7.1", Architecture: "x86_64"}),
		"downgrade":          preload.CheckEligibility(full, preload.Cluster{Version: "v1.8.1"}),
		api.RuleArchitecture: preload.CheckEligibility(full, preload.Cluster{Version: "v1.7.1", Architecture: "arm64"}),
		api.RuleNetInstall:   preload.CheckEligibility(netInstall, preload.Cluster{Version: "v1.7.1"}),
	} {
		assert.Equal(t, rule, answer.Rule)
		assert.Equal(t, rule == "upgrade", answer.Eligible, rule)
	}
}
