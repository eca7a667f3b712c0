package preflight_test

import (
	"cmp"
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/internal/fakecluster"
	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/preflight"
	"github.com/harvester-upgrade-repo/upgrade-repo/repo/repotest"
)

// roomOf is a kubelet whose disk of 100 GiB has that many bytes left below 85%.
func roomOf(room int64) fakecluster.Kubelet {
	used := 85<<30 - room
	return fakecluster.Kubelet{Summary: fmt.Sprintf(`{"node": {"fs": {"usedBytes": %d, "availableBytes": %d, "capacityBytes": %d}}}`, used, 100<<30-used, int64(100<<30))}
}

func listing(names ...string) fakecluster.Object {
	return object("Node", "node1", "status: {images: [{names: ['"+strings.Join(names, "']}, {names: ['")+"']}]}")
}

func TestDiskWithAMirror(t *testing.T) {
	mirror := serveMirror(t, repotest.SampleISO(), "")
	run := func(kubelets map[string]fakecluster.Kubelet, objects []fakecluster.Object) preflight.Report {
		cluster := reach(t, fakecluster.New(t, objects...))
		cluster.Core = fakecluster.Kubelets(t, kubelets)
		return preflight.Run(t.Context(), cluster, preflight.Options{Mirror: mirror}, preflight.Prerequisites)
	}
	one := func(kubelet fakecluster.Kubelet, changes ...fakecluster.Object) preflight.Report {
		return run(map[string]fakecluster.Kubelet{"node1": kubelet}, healthy(1, changes...))
	}
	empty := *one(fakecluster.Kubelet{}).Nodes[0].Needs
	require.False(t, empty.Exact)

	t.Run("listed images lower the bound", func(t *testing.T) {
		const layer = 260 << 10
		needs := one(fakecluster.Kubelet{}, listing("rancher/harvester:v1.8.0", "<none>@<none>")).Nodes[0].Needs
		assert.InDelta(t, empty.Store-layer/2, needs.Store, layer*0.7, "its own layer, compressed, and no other")
		assert.Less(t, needs.Fetch, empty.Fetch)
		assert.Equal(t, empty, *one(fakecluster.Kubelet{}, listing("rancher/harvester:v1.7.1")).Nodes[0].Needs)
	})

	t.Run("the bound against the room", func(t *testing.T) {
		cutOff := []string{"rancher/fleet:v0.15.0"}
		for i := range 49 {
			cutOff = append(cutOff, fmt.Sprintf("other:%d", i))
		}
		for name, c := range map[string]struct {
			room   int64
			listed []string
			result preflight.Result
		}{
			"it just fits":                      {empty.Total(), nil, preflight.Pass},
			"only unpacking may not fit":        {empty.Total() - 1, nil, preflight.Warn},
			"staging may not fit":               {empty.Store - 1, nil, preflight.Fail},
			"the list is whole":                 {1, cutOff[:49], preflight.Fail},
			"the list is cut, with nothing new": {1, append([]string{"rancher/shell:v0.5.0"}, cutOff[1:]...), preflight.Fail},
			"the node seems staged":             {1, cutOff, preflight.Warn},
			"it seems staged, but is over-full": {-1, cutOff, preflight.Fail},
		} {
			check := find(t, one(roomOf(c.room), listing(c.listed...)), "disk")
			assert.Equal(t, c.result, check.Result, name)
			assert.Regexp(t, "at most|upper bound", check.Message, name)
		}
	})

	t.Run("a disk is not filled where image collection is off", func(t *testing.T) {
		report := one(fakecluster.Kubelet{UsedGiB: 96, Threshold: 100})
		assert.Equal(t, preflight.Fail, find(t, report, "disk").Result)
		assert.Equal(t, 95, report.Nodes[0].Disk.ThresholdPercent)
	})

	t.Run("a silent kubelet never passes, and hides no full disk", func(t *testing.T) {
		report := run(map[string]fakecluster.Kubelet{"node1": {}}, healthy(2))
		assert.Equal(t, preflight.Skipped, find(t, report, "disk").Result)
		assert.Equal(t, preflight.Incomplete, report.Verdict)
		assert.Nil(t, report.Nodes[1].Disk)

		check := find(t, run(map[string]fakecluster.Kubelet{"node1": {UsedGiB: 90}}, healthy(2)), "disk")
		assert.Equal(t, preflight.Fail, check.Result)
		assert.Equal(t, []string{"node1"}, check.Objects)
		assert.Contains(t, check.Message, "not checked on node2")

		assert.Equal(t, preflight.Skipped, find(t, run(nil, healthy(0)), "disk").Result)
	})

	t.Run("Harvester's flat check", func(t *testing.T) {
		const flat = 13 << 30
		for _, c := range []struct {
			running string
			room    int64
			result  preflight.Result
			text    string
		}{
			{"", flat + empty.Store + 1, preflight.Pass, "after staging"},
			{"", flat + empty.Store - 1, preflight.Warn, `once at most .* is staged; the release fits, but Harvester may refuse .*"true" on the Upgrade$`},
			{"v1.5.0", flat - 1, preflight.Warn, `as it is now; the release fits, but Harvester will refuse .*"true" on the Version$`},
			{"v1.4.3", flat - 1, preflight.Fail, "no annotation turns this check off in Harvester v1.4.3$"},
			{"v1.4.3", 15<<30 + 1, preflight.Warn, "is staged; .*minFreeDiskSpaceGB"},
			{"", 1, preflight.Warn, "if exact figures show that the release fits, put"},
			{"", -1, preflight.Warn, "as it is now; free disk space on those nodes$"},
		} {
			check := find(t, one(roomOf(c.room), object("Setting", "server-version", "value: "+cmp.Or(c.running, "v1.7.1"))), "harvester-disk-check")
			assert.Equal(t, c.result, check.Result, c.text)
			assert.Regexp(t, c.text, check.String())
		}
	})
}
