package admission

import (
	"errors"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/internal/fakecluster"
	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/preflight"
	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/upgradeplan"
)

// inspect runs Inspect on a cluster whose certificates last 30 days. Only node1 and node2 have
// a kubelet that answers.
func inspect(t *testing.T, objects []fakecluster.Object, planFields ...string) (Findings, error) {
	plan := newPlan(t, planFields...)
	options, err := plan.Options()
	require.NoError(t, err)
	return Inspect(t.Context(), preflight.Cluster{
		Reader: fakecluster.New(t, objects...),
		Core:   fakecluster.Kubelets(t, map[string]fakecluster.Kubelet{"node1": {}, "node2": {UsedGiB: 60, Threshold: 70}}),
		Dial:   fakecluster.APIServers(t, map[string]int{"127.0.0.1": 30}),
	}, plan, options, nil)
}

func TestInspectFindings(t *testing.T) {
	findings, err := inspect(t, fakecluster.Healthy(2))
	require.NoError(t, err)
	assert.Len(t, findings.Checks, 4)
	findings.Checks = nil
	assert.Equal(t, Findings{
		Version: "v1.7.1", Thresholds: map[string]int{"node2": 70},
		Warnings: []string{"node2 would be 73% full with 13 GiB more, above its image collection threshold of 70%"},
	}, findings)

	findings, err = inspect(t, fakecluster.Healthy(1))
	require.NoError(t, err)
	assert.Equal(t, "node1", findings.SingleNode)
}

func TestInspectErrors(t *testing.T) {
	old := func(nodes int) []fakecluster.Object {
		return append(fakecluster.Healthy(nodes), object("Setting", "server-version", "value: v1.7.0"))
	}
	toolkit := annotated(upgradeplan.AnnotationPayload, "toolkit")
	streamed := func(payload string) string {
		return "metadata: {annotations: {" + upgradeplan.AnnotationISOSource + ": stream, " + upgradeplan.AnnotationPayload + ": " + payload + "}}"
	}
	const noVolume = "^NotEligible: the cluster runs v1.7.0, and Harvester refuses the volume for the ISO before v1.7.1"
	const tooOld = "^NotEligible: the cluster runs v1.7.0, and the toolkit payload needs v1.7.1 or later"
	for _, c := range []struct {
		name    string
		cluster []fakecluster.Object
		plan    string
		// err matches the error, and is empty if there is none.
		err   string
		final bool
	}{
		{"too old for the toolkit", old(1), toolkit, tooOld, true},
		{"too old for the toolkit, but forced", old(1), streamed("toolkit") + ", spec: {force: true}", "", false},
		{"too old for a volume", old(1), annotated(upgradeplan.AnnotationPayload, "iso"), noVolume, true},
		{"too old for a volume, even if forced", old(1), toolkit + ", spec: {force: true}", noVolume, true},
		{"old, with a streamed ISO", old(1), streamed("iso"), "", false},
		{"old, with a volume that exists", old(1), annotated(upgradeplan.AnnotationPayload, "iso") + ", spec: {image: uploaded}", "", false},
		{"no managed node", fakecluster.Healthy(0), "", "^InvalidPlan: no node has the label", true},
		{"expiring certificate", fakecluster.Healthy(1), annotated(upgradeplan.AnnotationMinCertDays, "31"),
			"^CertificatesExpiring: .*in less than 31 days; rotate the RKE2 certificates first$", true},
		{"silent kubelet", fakecluster.Healthy(3), "", "^read the disk use: the kubelet of node3", false},
		{"silent kubelet, disk check off", fakecluster.Healthy(3), annotated(upgradeplan.AnnotationSkipDiskCheck, "true"), "", false},
		{"a failure comes before a later check's error", old(3), toolkit, tooOld, true},
	} {
		t.Run(c.name, func(t *testing.T) {
			_, err := inspect(t, c.cluster, c.plan)
			if c.err == "" {
				assert.NoError(t, err)
				return
			}
			require.Error(t, err)
			assert.Regexp(t, c.err, err.Error())
			_, final := errors.AsType[*upgradeplan.Failure](err)
			assert.Equal(t, c.final, final)
		})
	}
}
