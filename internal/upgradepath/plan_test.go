package upgradepath

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"sigs.k8s.io/yaml"

	"github.com/harvester-upgrade-repo/upgrade-repo/internal/testkit"
	"github.com/harvester-upgrade-repo/upgrade-repo/isotool"
	"github.com/harvester-upgrade-repo/upgrade-repo/metadata"
	"github.com/harvester-upgrade-repo/upgrade-repo/preload"
	"github.com/harvester-upgrade-repo/upgrade-repo/repo"
	"github.com/harvester-upgrade-repo/upgrade-repo/repo/api"
	"github.com/harvester-upgrade-repo/upgrade-repo/repo/repotest"
)

// releasesOf reads a list such as "v1.7.1 v1.8.0,arm64,min=v1.7.1". Each word is also its release's Source.
func releasesOf(t *testing.T) func(words string) []Release {
	source, err := isotool.Open(t.Context(), repotest.SampleISO(), isotool.Options{})
	require.NoError(t, err)
	defer source.Close()
	sample, err := repo.ReadRelease(source)
	require.NoError(t, err)
	return func(words string) (releases []Release) {
		for word := range strings.FieldsSeq(words) {
			traits := strings.Split(word, ",")
			r := Release{Source: word, Info: sample.Info()}
			r.Info.Release = map[string]string{"harvester": traits[0], "minUpgradableVersion": publishedMinimums[traits[0]]}
			for _, trait := range traits[1:] {
				switch name, value, _ := strings.Cut(trait, "="); name {
				case "min":
					r.Info.Release["minUpgradableVersion"] = value
				case "arm64":
					r.Info.Architecture = name
				case "net":
					r.Info.Kind = api.KindNetInstall
				case "damaged":
					r.Fault = errors.New("it is damaged")
				}
			}
			releases = append(releases, r)
		}
		return releases
	}
}

// wayOf spells the hops, with a question mark after each that is missing.
func wayOf(path api.UpgradePath) string {
	var words []string
	for _, hop := range path.Hops {
		words = append(words, hop.To+map[bool]string{false: "?"}[hop.Available])
	}
	return strings.Join(words, " ")
}

func TestPlan(t *testing.T) {
	releases := releasesOf(t)
	for name, c := range map[string]struct {
		from, arch, have, way, summary, warning string
		refused                                 bool
	}{
		"the newest patch at each hop": {from: "v1.4.3", have: "v1.8.0 v1.5.1 v1.7.0 v1.5.2 v1.7.1 v1.6.1 v1.4.3", way: "v1.5.2 v1.6.1 v1.7.1 v1.8.0"},
		"patches compare as numbers":   {from: "v1.6.1", have: "v1.7.9 v1.7.10 v1.8.0", way: "v1.7.10 v1.8.0"},
		"no needless patch":            {from: "v1.7.0", have: "v1.7.1 v1.8.0 v1.8.1", way: "v1.8.1"},
		"a patch that the next needs":  {from: "v1.4.0", have: "v1.4.1 v1.4.2 v1.4.3 v1.5.2", way: "v1.4.1 v1.4.3 v1.5.2"},
		"the ISO's minimum decides":    {from: "v1.7.0", have: "v1.7.1 v1.8.0,min=v1.7.1", way: "v1.7.1 v1.8.0"},
		"a version as it is typed":     {from: " 1.6.1\r", have: "v1.7.1 v1.8.0", way: "v1.7.1 v1.8.0"},
		"up to date":                   {from: "1.8.0", have: "v1.7.1 v1.8.0", summary: "nothing to install"},

		"a missing hop": {from: "v1.5.1", have: "v1.7.1 v1.8.0", way: "v1.6.1? v1.7.1 v1.8.0", refused: true,
			summary: "get the full ISO of v1.6.1 for amd64 (v1.6.0 would also do)"},
		"a missing patch":           {from: "v1.4.0", have: "v1.4.3 v1.5.2", way: "v1.4.1? v1.4.3 v1.5.2", refused: true},
		"beyond the known releases": {from: "v1.8.0", have: "v1.11.0", way: "v1.9.0? v1.10.0? v1.11.0", refused: true, summary: "2 releases are missing"},
		"an absurd version":         {from: "v1.8.0", have: "v1.99999.0", refused: true, summary: "no way leads"},
		"a downgrade":               {from: "v1.9.0", have: "v1.7.1 v1.8.0", refused: true, summary: "downgrade"},
		"no version":                {from: "latest", have: "v1.7.1 v1.8.0", refused: true, summary: "not of the form"},
		"a net-install ISO":         {from: "v1.6.1", have: "v1.7.1,net v1.8.0", way: "v1.7.2? v1.8.0", refused: true},
		"only net-install ISOs":     {from: "v1.7.1", have: "v1.8.0,net", refused: true, summary: "no full ISO"},

		"no prerelease on the way":     {from: "v1.6.1", have: "v1.7.0 v1.7.1-rc2,min=v1.6.0 v1.8.0", way: "v1.7.0 v1.8.0"},
		"a prerelease's release first": {from: "v1.7.0-rc5", have: "v1.7.0 v1.7.1 v1.8.0", way: "v1.7.0 v1.8.0"},
		"a development build":          {from: "v1.6.1", have: "master v1.7.1 v1.8.0", way: "v1.7.1 v1.8.0"},

		"a damaged patch": {from: "v1.6.1", have: "v1.7.0 v1.7.1,damaged v1.8.0", way: "v1.7.0 v1.8.0", warning: "v1.7.1,damaged cannot be used"},
		"a damaged copy":  {from: "v1.7.1", have: "v1.8.0,damaged v1.8.0", way: "v1.8.0", warning: "it is damaged"},
		"a damaged goal":  {from: "v1.6.1", have: "v1.7.1 v1.8.0,damaged", way: "v1.7.1 v1.8.0?", refused: true, warning: "it is damaged"},

		"architectures never mix":   {from: "v1.6.1", have: "v1.7.1,arm64 v1.8.0", way: "v1.7.2? v1.8.0", refused: true, warning: "leaves out those for arm64"},
		"a guessed architecture":    {from: "v1.7.1", have: "v1.8.0 v1.8.1,arm64", way: "v1.8.1", warning: "this way is for arm64"},
		"a newer one for the other": {from: "v1.7.1", arch: "x86_64", have: "v1.8.0 v1.8.1,arm64", way: "v1.8.0", warning: "v1.8.1,arm64 is left out"},
		"each release for both":     {from: "v1.7.1", arch: "arm64", have: "v1.8.0 v1.8.0,arm64", way: "v1.8.0"},
		"none for the cluster":      {from: "v1.7.1", arch: "arm64", have: "v1.8.0", refused: true, summary: "no full ISO for arm64", warning: "is for amd64"},
	} {
		t.Run(name, func(t *testing.T) {
			path := Plan(preload.Cluster{Version: c.from, Architecture: c.arch}, releases(c.have))
			assert.Equal(t, c.way, wayOf(path))
			assert.Equal(t, strings.ReplaceAll(c.way, "?", ""), strings.Join(path.Path, " "))
			assert.Equal(t, !c.refused, path.Complete)
			assert.Contains(t, path.Summary, c.summary)
			assert.Equal(t, c.warning != "", len(path.Warnings) > 0, path.Warnings)
			assert.Contains(t, strings.Join(path.Warnings, "\n"), c.warning)
			if path.Complete && len(path.Hops) == 1 {
				assert.True(t, path.Eligible, "a way of one upgrade agrees with the verdict: %s", path.Reason)
			}

			var named []string
			for _, hop := range path.Hops {
				if hop.Available {
					named = append(named, hop.Source)
				}
			}
			for _, unused := range path.Unused {
				named = append(named, unused.Source)
			}
			assert.ElementsMatch(t, strings.Fields(c.have), named, "each release is either installed or explained")
		})
	}
}

func trapIDs(from, to string) (ids []string) {
	for _, trap := range trapsOf(from, to) {
		ids = append(ids, trap.ID)
	}
	return ids
}

func TestTrapsDependOnBothVersions(t *testing.T) {
	assert.Subset(t, trapIDs("v1.6.1", "v1.7.0"), []string{"network-manager", "dhcp-address-changes", "intel-nics-renamed"})
	assert.NotContains(t, trapIDs("v1.6.1", "v1.7.1"), "dhcp-address-changes")
	assert.NotContains(t, trapIDs("v1.6.1", "v1.7.2"), "intel-nics-renamed")
	assert.NotContains(t, trapIDs("v1.7.0", "v1.7.1"), "network-manager")
	assert.Equal(t, []string{"prerelease-target", "importer-out-of-memory"}, trapIDs("v1.8.0", "v1.9.0-rc6"))
	assert.Equal(t, []string{"not-collected"}, trapIDs("v1.9.0", "v1.10.0"))
	assert.Equal(t, []string{"development-build"}, trapIDs("v1.8.0", "master"))
}

func TestEveryTrapIsOnAnUpgradeThatHarvesterAllows(t *testing.T) {
	var met []string
	stops := stopsTo(shelf{&releasesOf(t)("v1.9.0")[0]}, "")
	for from := range publishedMinimums {
		for _, to := range stops {
			if to.reachableFrom(preload.Cluster{Version: from}) {
				met = append(met, trapIDs(from, to.version)...)
			}
		}
	}
	for _, trap := range knownTraps {
		assert.True(t, slices.Contains(met, trap.id), trap.id)
	}
}

func TestMinimumsAreUpstreams(t *testing.T) {
	files, err := filepath.Glob(filepath.Join(testkit.UpstreamDataOrSkip(t, "lists/upgrade-matrix"), "*.yaml"))
	require.NoError(t, err)
	require.NotEmpty(t, files)
	for _, file := range files {
		text, err := os.ReadFile(file)
		require.NoError(t, err)
		var matrix struct {
			Versions []struct{ Name, MinUpgradableVersion string }
		}
		require.NoError(t, yaml.Unmarshal(text, &matrix))
		require.NotEmpty(t, matrix.Versions)
		for _, row := range matrix.Versions {
			if !metadata.IsDevVersion(row.Name) {
				assert.Equal(t, row.MinUpgradableVersion, assumedMinimum(row.Name), "%s in %s", row.Name, filepath.Base(file))
			}
		}
	}
}
