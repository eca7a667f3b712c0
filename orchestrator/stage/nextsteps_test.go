package stage

import (
	"crypto/sha512"
	"fmt"
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/harvester-upgrade-repo/upgrade-repo/metadata"
	"github.com/harvester-upgrade-repo/upgrade-repo/repo/repotest"
)

func stepsText(report Report) (text string) {
	for _, step := range report.NextSteps {
		text += step.Text + "\n" + step.Command + "\n"
	}
	return text
}

func TestNextStepsHoldTheVersionForThisMirror(t *testing.T) {
	for _, prefix := range []string{"", "/releases/v1.8.0"} {
		url := plainMirror.URL + "/releases/v1.8.0"
		clusterTest(t, Mirror{URL: plainMirror.URL + prefix + "/"}, nil, func(t *testing.T, c *cluster) {
			report, err := c.Stage(t.Context(), Options{})
			require.NoError(t, err)
			steps := report.NextSteps
			require.Len(t, steps, 4)
			assert.Equal(t, "upgrade-manager audit "+url+"\nupgrade-manager preflight "+url, steps[0].Command)
			assert.Contains(t, steps[2].Text, "Press Upgrade on Harvester's dashboard, and choose v1.8.0.")
			assert.Equal(t, "upgrade-manager cleanup "+url+" --yes", steps[3].Command)

			manifest, applied := strings.CutPrefix(steps[1].Command, "kubectl apply -f - <<'EOF'\n")
			require.True(t, applied, steps[1].Command)
			version := must(metadata.ParseVersion([]byte(strings.TrimSuffix(manifest, "EOF"))))
			assert.Equal(t, "harvester-system/v1.8.0", version.Namespace+"/"+version.Name)
			assert.Equal(t, url+"/iso/harvester-v1.8.0-amd64.iso", version.ISOURL)
			assert.Equal(t, fmt.Sprintf("%x", sha512.Sum512(must(os.ReadFile(repotest.SampleISO())))), version.ISOChecksum)
		})
	}
}

func TestNextStepsGetPastHarvestersDiskCheck(t *testing.T) {
	const annotation = "harvesterhci.io/skipGarbageCollectionThresholdCheck"
	for version, want := range map[string]string{
		"v1.7.1": "kind: Upgrade\nmetadata:\n  generateName: hvst-upgrade-\n  namespace: harvester-system\n  annotations:\n    " +
			annotation + ": \"true\"\nspec:\n  version: \"v1.8.0\"\nEOF",
		"v1.5.0": "kubectl -n harvester-system annotate --overwrite versions.harvesterhci.io v1.8.0 " + annotation + "=true\nPress Upgrade",
		"v1.4.3": "no annotation turns this check off",
	} {
		clusterTest(t, plainMirror, objects{running(version)}, func(t *testing.T, c *cluster) {
			c.usedGiB = 70 // With Harvester's 13 GiB that is under 85%, until the release's 5 GiB are added.
			warnedInTime := false
			c.OnWarning = func(warning string) {
				warnedInTime = warnedInTime || strings.Contains(warning, "disk check will refuse") && len(c.ran("stage")) == 0
			}
			report, err := c.Stage(t.Context(), Options{Force: true})
			require.NoError(t, err)
			assert.True(t, warnedInTime, version)
			assert.Contains(t, stepsText(report), want)
		})
	}
}

func TestNextStepsSayHowHarvesterGetsPastTLSAndAPassword(t *testing.T) {
	for version, want := range map[string]string{
		"v1.6.1": "add the mirror's CA to Harvester's setting additional-ca",
		"v1.7.1": "Run the mirror without TLS",
	} {
		clusterTest(t, guardedMirror, objects{running(version)}, func(t *testing.T, c *cluster) {
			report, err := c.Stage(t.Context(), Options{Force: true})
			require.NoError(t, err)
			steps := stepsText(report)
			assert.Contains(t, steps, want)
			assert.Contains(t, steps, "without --htpasswd")
			assert.Contains(t, steps, "audit "+guardedMirror.URL+"/releases/v1.8.0 --ca-file "+guardedMirror.CAFile+" --username stager --password-file FILE\n")
		})
	}
}

func TestNextStepsReachTheClusterThatWasStaged(t *testing.T) {
	for _, version := range []string{"v1.7.1", "v1.5.0"} {
		clusterTest(t, plainMirror, objects{running(version)}, func(t *testing.T, c *cluster) {
			c.usedGiB, c.ClusterFlags = 70, []string{"--kubeconfig", "/my sites/b.yaml", "--context", "b"}
			report, err := c.Stage(t.Context(), Options{Force: true})
			require.NoError(t, err)
			commands := regexp.MustCompile(`(?m)^(kubectl|upgrade-manager) .*`).FindAllString(stepsText(report), -1)
			require.Len(t, commands, 5)
			for _, command := range commands {
				assert.Contains(t, command, " --kubeconfig '/my sites/b.yaml' --context b")
			}
		})
	}
}
