package stage

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/harvester-upgrade-repo/upgrade-repo/repo/api"
)

func TestAuditSaysWhatANodeLacksAndWhatWasLookedAt(t *testing.T) {
	for _, test := range []struct {
		cluster objects
		found   api.NodeReport
		result  Result
		message string
	}{
		{nil, api.NodeReport{}, OK, "holds 9 images; layers were not hashed"},
		{nil, api.NodeReport{LayersHashed: true}, OK, "holds 9 images; every layer was hashed"},
		{nil, api.NodeReport{Faults: 2}, Refused, "2 of 9 images are missing or damaged; stage it again"},
		{nil, api.NodeReport{Faults: 1, DamagedArchives: 1, LayersHashed: true}, Refused, "1 archive or list is damaged; stage it again with --deep"},
		{nil, api.NodeReport{LostPins: 1, MissingArchives: 2}, Refused, "1 pin is lost, 2 archives and lists are missing; stage it again"},
		{upgraded, api.NodeReport{MissingArchives: 2, OutlivedPins: 9}, OK,
			"holds 9 images; layers were not hashed; 9 pins have outlived an upgrade, and a cleanup releases them"},
	} {
		clusterTest(t, plainMirror, test.cluster, func(t *testing.T, c *cluster) {
			c.on("audit", "node2", func(o *outcome) {
				o.report = test.found
				o.report.Verb, o.report.Images, o.report.Message = "audit", 9, "isotool's words"
				if test.found.Faults > 0 {
					o.exitCode = 3
				}
			})
			report, err := c.Audit(t.Context(), AuditOptions{Deep: test.found.LayersHashed})
			assert.Equal(t, test.result == OK, err == nil, err)
			assert.Equal(t, []Result{OK, test.result, OK}, results(report))
			assert.Equal(t, test.message, report.Nodes[1].Message)
			if test.found.LayersHashed {
				assert.Contains(t, c.jobs[0].args, "audit --deep ")
			}
			c.assertNothingLeft()
		})
	}
}

func TestAuditNoticesANodeAddedSinceStaging(t *testing.T) {
	clusterTest(t, plainMirror, nil, func(t *testing.T, c *cluster) {
		_, err := c.Stage(t.Context(), Options{})
		require.NoError(t, err)
		c.add(newNode)
		c.on("audit", "node4", func(o *outcome) { o.exitCode, o.report.Faults = 3, 9 })
		_, err = c.Audit(t.Context(), AuditOptions{})
		require.ErrorIs(t, err, ErrNodesRefused)
		assert.EqualError(t, err, "the answer is no on node4 (9 of 9 images are missing or damaged; stage it again)")
	})
}
