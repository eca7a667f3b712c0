package preflight_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/internal/fakecluster"
	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/preflight"
)

func TestVersionCheck(t *testing.T) {
	for _, c := range []struct {
		version, minimum string
		result           preflight.Result
	}{
		{"v1.7.1", "v1.7.1", pass},
		{"1.7.1", "v1.7.1", pass},
		{"v1.10.0", "v1.7.1", pass},
		{"v1.7.0", "v1.7.1", fail},
		{"v1.7.1-rc3", "v1.7.1", fail},
		{"v1.7.0", "", skipped},
		{"master-head", "v1.7.1", skipped},
		{"", "v1.7.1", skipped},
	} {
		cluster := reach(t, fakecluster.New(t, healthy(1, object("Setting", "server-version", "value: '"+c.version+"'"))...))
		report := preflight.Run(t.Context(), cluster, preflight.Options{MinVersion: c.minimum}, preflight.Prerequisites)
		assert.Equal(t, c.result, find(t, report, "version").Result, "%s against %s", c.version, c.minimum)
		assert.Equal(t, c.version, report.Version)
	}
}

func TestAClusterWithoutManagedNodesIsNotHarvester(t *testing.T) {
	cluster := reach(t, fakecluster.New(t, healthy(0, object("Node", "node1", ""))...))
	report := preflight.Run(t.Context(), cluster, usualOptions, preflight.Prerequisites)
	assert.Equal(t, "harvester-cluster", idsWith(report, fail))
	assert.Equal(t, "disk", idsWith(report, skipped))
}

func TestCertificateCheck(t *testing.T) {
	const first, second = "127.0.0.1", "127.0.0.2"
	const both = "endpoints: [{addresses: [" + first + "]}, {addresses: [" + second + "]}]"
	for _, c := range []struct {
		name, endpoints string
		daysLeft        map[string]int
		result          preflight.Result
		message         string
	}{
		{"enough time", both, map[string]int{first: 8, second: 300}, pass, "2 of 2 API servers answered"},
		{"one expires soon", both, map[string]int{first: 300, second: 6}, fail, `"kube-apiserver" of the API server at 127.0.0.2:6443 expires on`},
		{"one has expired", both, map[string]int{first: -1, second: 300}, fail, "at 127.0.0.1:6443"},
		{"one does not answer", both, map[string]int{second: 300}, preflight.Warn, "1 of 2 API servers answered"},
		{"none answers", both, nil, skipped, "no API server showed a certificate: dial"},
		{"none is ready", "endpoints: [{addresses: [" + first + "], conditions: {ready: false}}]", map[string]int{first: 300}, skipped, "no ready IPv4 endpoint"},
	} {
		t.Run(c.name, func(t *testing.T) {
			cluster := reach(t, fakecluster.New(t, healthy(1, object("EndpointSlice", "default/kubernetes", c.endpoints))...))
			cluster.Dial = fakecluster.APIServers(t, c.daysLeft)
			check := find(t, preflight.Run(t.Context(), cluster, usualOptions, preflight.Prerequisites), "certificates")
			assert.Equal(t, c.result, check.Result)
			assert.Contains(t, check.Message, c.message)
			assert.Equal(t, c.result == skipped, check.Err != nil)
		})
	}
}

func TestDiskCheck(t *testing.T) {
	cluster := reach(t, fakecluster.New(t, healthy(2)...))
	run := func(options preflight.Options, kubelets map[string]fakecluster.Kubelet) (preflight.Check, map[string]int) {
		cluster.Core = fakecluster.Kubelets(t, kubelets)
		report := preflight.Run(t.Context(), cluster, options, preflight.Prerequisites)
		return find(t, report, "disk"), report.ImageGCThresholds
	}

	check, thresholds := run(usualOptions, map[string]fakecluster.Kubelet{"node1": {UsedGiB: 72}, "node2": {UsedGiB: 60, Threshold: 70}})
	assert.Equal(t, preflight.Warn, check.Result)
	assert.Equal(t, []string{"node2"}, check.Objects, "node1 reaches its threshold exactly")
	assert.Equal(t, []string{"node2 would be 73% full with 13 GiB more, above its image collection threshold of 70%"}, check.Details)
	assert.Equal(t, map[string]int{"node1": 85, "node2": 70}, thresholds)

	check, _ = run(usualOptions, map[string]fakecluster.Kubelet{"node1": {}})
	assert.Equal(t, skipped, check.Result)
	assert.ErrorContains(t, check.Err, "the kubelet of node2")

	check, _ = run(usualOptions, map[string]fakecluster.Kubelet{"node1": {}, "node2": {Summary: `{"node": {"fs": {"usedBytes": 1}}}`}})
	assert.Equal(t, skipped, check.Result)
	assert.ErrorContains(t, check.Err, "lacks the sizes")

	check, thresholds = run(preflight.Options{SkipDisk: true}, nil)
	assert.Equal(t, skipped, check.Result)
	assert.NoError(t, check.Err)
	assert.Empty(t, thresholds)
}
