package stage

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestEveryJobNamesTheReleaseThatWasChecked(t *testing.T) {
	for name, verb := range changingVerbs {
		for _, suffix := range []string{"", "/releases/v1.8.0/", "/harvester-iso"} {
			clusterTest(t, Mirror{URL: plainMirror.URL + suffix}, verb.allowedBy, func(t *testing.T, c *cluster) {
				_, err := verb.call(t.Context(), c.Client)
				require.NoError(t, err, name)
				for _, j := range c.jobs {
					assert.Contains(t, j.args, " --repo "+plainMirror.URL+"/releases/v1.8.0 ", name)
				}
			})
		}
	}
}

func TestAMirrorThatLosesTheReleaseMeanwhileIsNamedAsTheCause(t *testing.T) {
	mirror, restart := restartableMirror(t, servesV180)
	clusterTest(t, mirror, nil, func(t *testing.T, c *cluster) {
		c.on("measure", "node3", func(*outcome) { restart(servesV171) })
		_, err := c.Stage(t.Context(), Options{})
		require.ErrorContains(t, err, "the mirror stopped serving v1.8.0")
		assert.Empty(t, c.ran("stage"))
		c.assertNothingLeft()
	})
}

func TestAMirrorsOtherReleasesAreNamed(t *testing.T) {
	mirror, _ := restartableMirror(t, servesBoth)
	stage := func(suffix string) (report Report, err error) {
		clusterTest(t, Mirror{URL: mirror.URL + suffix}, nil, func(t *testing.T, c *cluster) {
			report, err = c.Stage(t.Context(), Options{DryRun: true})
		})
		return report, err
	}
	report, err := stage("")
	require.NoError(t, err)
	assert.Equal(t, []string{"the mirror has several releases, and this takes the newest, v1.8.0; for another, use " + mirror.URL + "/releases/v1.7.1"}, report.Warnings)

	report, err = stage("/releases/v1.8.0")
	require.NoError(t, err)
	assert.Empty(t, report.Warnings)

	_, err = stage("/releases/1.8.0")
	assert.ErrorContains(t, err, "has no release 1.8.0; use one of "+mirror.URL+"/releases/v1.8.0, "+mirror.URL+"/releases/v1.7.1")
}

func TestAMirrorOfTheRunningReleaseIsNotTakenForTheNext(t *testing.T) {
	clusterTest(t, plainMirror, upgraded, func(t *testing.T, c *cluster) {
		for _, report := range []Report{must(c.Audit(t.Context(), AuditOptions{})), must(c.Stage(t.Context(), Options{DryRun: true}))} {
			require.Len(t, report.Warnings, 1)
			assert.Contains(t, report.Warnings[0], "the cluster already runs v1.8.0")
		}
	})
}
