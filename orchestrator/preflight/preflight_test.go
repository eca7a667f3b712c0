package preflight_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/internal/fakecluster"
	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/preflight"
)

const (
	healthIDs = "nodes-ready nodes-schedulable nodes-managed provisioning-cluster capi-cluster machines-running machines-have-nodes machine-count " +
		"nodes-have-machines drain-requests volumes-degraded single-replica-attached single-replica-detached backups backup-schedules " +
		"vm-migration vm-hotplug managed-charts addons"
	prerequisiteIDs = "version harvester-cluster certificates disk"
)

var usualOptions = preflight.Options{MinVersion: "v1.7.1", MinCertDays: 7}

func object(kind, key, fields string) fakecluster.Object {
	return fakecluster.Object{Kind: kind, Key: key, Fields: fields}
}

// healthy returns the objects of a healthy cluster, with some changes.
func healthy(nodes int, changes ...fakecluster.Object) []fakecluster.Object {
	return append(fakecluster.Healthy(nodes), changes...)
}

// reach gives the cluster three kubelets with empty disks, and certificates that last a month.
func reach(t *testing.T, reader client.Reader) preflight.Cluster {
	return preflight.Cluster{
		Reader: reader,
		Core:   fakecluster.Kubelets(t, map[string]fakecluster.Kubelet{"node1": {}, "node2": {}, "node3": {}}),
		Dial:   fakecluster.APIServers(t, map[string]int{"127.0.0.1": 30, "192.0.2.1": 30}),
	}
}

func idsWhere(report preflight.Report, matches func(preflight.Check) bool) string {
	var ids []string
	for _, check := range report.Checks {
		if matches(check) {
			ids = append(ids, check.ID)
		}
	}
	return strings.Join(ids, " ")
}

func idsWith(report preflight.Report, result preflight.Result) string {
	return idsWhere(report, func(check preflight.Check) bool { return check.Result == result })
}

func find(t *testing.T, report preflight.Report, id string) preflight.Check {
	i := slices.IndexFunc(report.Checks, func(check preflight.Check) bool { return check.ID == id })
	require.GreaterOrEqual(t, i, 0, "the report has no check %s", id)
	return report.Checks[i]
}

func TestAHealthyClusterPassesEveryCheck(t *testing.T) {
	cluster := reach(t, fakecluster.New(t, healthy(3)...))
	report := preflight.Run(t.Context(), cluster, usualOptions, preflight.Health, preflight.Prerequisites)
	assert.Equal(t, healthIDs+" "+prerequisiteIDs, idsWith(report, preflight.Pass))
	assert.Equal(t, "checked 3 nodes: each is Ready", find(t, report, "nodes-ready").String())
	assert.Equal(t, "the cluster has no VM backup", find(t, report, "backups").String())
	assert.Equal(t, "v1.7.1", report.Version)
	assert.Equal(t, []string{"node1", "node2", "node3"}, report.ManagedNodes)

	assert.Equal(t, prerequisiteIDs, idsWith(preflight.Run(t.Context(), cluster, usualOptions, preflight.Prerequisites), preflight.Pass))
	onlyReader := preflight.Cluster{Reader: cluster.Reader}
	assert.Equal(t, healthIDs, idsWith(preflight.Run(t.Context(), onlyReader, usualOptions, preflight.Health), preflight.Pass))
}

func TestEveryCheckRunsWhateverTheOthersFind(t *testing.T) {
	reader := fakecluster.New(t, healthy(3,
		object("Node", "node1", "spec: {unschedulable: true}"),
		object("Addon", "kube-system/a", "spec: {enabled: true}"),
		object("Setting", "server-version", "value: v1.6.0"))...)
	report := preflight.Run(t.Context(), reach(t, fakecluster.Failing(reader, "Volume", errors.New("timeout"))), usualOptions)
	assert.Equal(t, "nodes-schedulable addons version", idsWith(report, preflight.Fail))
	assert.Equal(t, preflight.Pass, find(t, report, "disk").Result)
}

func TestAMessageNamesTenObjectsAndTheCheckListsAll(t *testing.T) {
	objects := healthy(1)
	for i := range 12 {
		objects = append(objects, object("ScheduleVMBackup", fmt.Sprintf("apps/s%02d", i), ""))
	}
	check := find(t, preflight.Run(t.Context(), preflight.Cluster{Reader: fakecluster.New(t, objects...)}, usualOptions, preflight.Health), "backup-schedules")
	assert.Len(t, check.Objects, 12)
	assert.Regexp(t, "^backup schedules are active: apps/s00, .*, apps/s09 and 2 more; suspend them$", check.String())
}

func TestCheckAsJSON(t *testing.T) {
	reader := fakecluster.New(t, healthy(1, object("Node", "node1", "spec: {unschedulable: true}"))...)
	encoded, err := json.Marshal(find(t, preflight.Run(t.Context(), preflight.Cluster{Reader: reader}, usualOptions, preflight.Health), "nodes-schedulable"))
	require.NoError(t, err)
	assert.JSONEq(t, `{"id": "nodes-schedulable", "result": "fail", "message": "nodes are cordoned: node1", "objects": ["node1"], "next": "uncordon them"}`, string(encoded))
}
