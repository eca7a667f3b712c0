//go:build integration

package preflight_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	batchv1 "k8s.io/api/batch/v1"

	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/internal/fakecluster"
	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/preflight"
)

// TestOnAnAPIServer runs the checks as the read-only user of docs/checks.md. At the end it demands
// that each check has been seen to pass, to find a fault, and to be skipped.
func TestOnAnAPIServer(t *testing.T) {
	c := startCluster(t)
	seen := map[string][]string{}
	saw := func(what string, ids ...string) {
		for _, id := range ids {
			seen[id] = append(seen[id], what)
		}
	}
	reader := c.client(t, c.as(readOnlyUser))

	t.Run("healthy", func(t *testing.T) {
		for _, report := range []preflight.Report{preflight.Run(t.Context(), reach(t, reader), usualOptions), c.offNodes(t, reach(t, reader))} {
			assert.Equal(t, preflight.Go, report.Verdict)
			for _, check := range report.Checks {
				assert.Equal(t, pass, check.Result, "%s: %s", check.ID, check)
				assert.NotRegexp(t, ": $", check.Message, "%s does not say what holds", check.ID)
				saw("passing", check.ID)
			}
		}
	})

	t.Run("on the nodes", func(t *testing.T) { testOnNodes(t, c, saw) })

	for _, row := range liveCases {
		t.Run(row.id+"/"+row.name, func(t *testing.T) {
			c.change(t, row.changes)
			cluster, options := reach(t, reader), usualOptions
			if row.mirror != nil {
				options = c.options
				options.Mirror = row.mirror(t, options.Mirror)
			}
			if row.denied != "" {
				cluster = c.without(t, row.denied)
			}
			if row.setUp != nil {
				row.setUp(t, &cluster, &options)
			}
			report := preflight.Run(t.Context(), cluster, options, preflight.GroupOf(row.id))
			check := find(t, report, row.id)
			assert.Equal(t, row.result, check.Result, check.Message)
			assert.Equal(t, row.atFault, strings.Join(check.Objects, " "))
			assert.Contains(t, strings.Join(append([]string{check.String()}, check.Details...), "\n"), row.says)
			encoded, err := json.Marshal(report)
			require.NoError(t, err)
			assert.NotContains(t, string(encoded), credential)
			switch {
			case check.Result == pass:
				saw("passing", row.id)
			case check.Result != skipped:
				assert.NotEmpty(t, check.Next)
				saw("failing", row.id)
			case check.Err != nil:
				saw("unreadable", row.id)
			}
		})
	}

	for _, permission := range c.permissions() {
		t.Run("forbidden to "+permission, func(t *testing.T) {
			report := c.offNodes(t, c.without(t, permission))
			expected := c.checksThatNeed(report, permission)
			assert.Equal(t, expected != "", report.Verdict == preflight.Incomplete, report.Verdict)
			assert.Equal(t, expected, idsWhere(report, func(check preflight.Check) bool { return check.Result != pass }))
			for id := range strings.FieldsSeq(expected) {
				check := find(t, report, id)
				named, _, _ := strings.Cut(check.Permission, " in the namespace ")
				assert.Equal(t, skipped, check.Result, id)
				assert.Equal(t, permission, named, id)
				assert.Contains(t, check.Message, permission, id)
				saw("unreadable", id)
			}
		})
		_, resource, _ := strings.Cut(permission, " ")
		if !strings.Contains(resource, ".") || strings.HasSuffix(resource, ".apps") || strings.HasSuffix(resource, ".batch") {
			continue
		}
		t.Run("no CRD "+resource, func(t *testing.T) {
			if !c.withdraw(t, resource) {
				return
			}
			// A client that has seen the kind gets a 404, and a new one finds no such kind.
			for _, cluster := range []preflight.Cluster{reach(t, reader), reach(t, c.client(t, c.as(readOnlyUser)))} {
				report := c.offNodes(t, cluster)
				expected := c.checksThatNeed(report, permission)
				if strings.HasPrefix(resource, "upgradeplans.") {
					expected = "" // Without the manager no plan can be running.
				}
				if strings.HasSuffix(resource, ".kubevirt.io") {
					expected = strings.TrimSuffix(expected, " workload-images") // Without KubeVirt no VM names an image.
				}
				assert.Equal(t, expected != "", report.Verdict == preflight.Incomplete, report.Verdict)
				assert.Equal(t, expected, idsWhere(report, func(check preflight.Check) bool { return check.Result != pass }))
				assert.Equal(t, expected, idsWhere(report, func(check preflight.Check) bool {
					return check.Result == skipped && check.MissingKind != "" && check.Err == nil
				}))
			}
		})
	}

	t.Run("the fate of VMs", func(t *testing.T) {
		c.change(t, objects{
			object("VirtualMachineInstance", "apps/pinned", "spec: {nodeSelector: {a: b}}, status: {nodeName: node2, phase: Running}"),
			object("VirtualMachineInstance", "apps/ended", "spec: {nodeSelector: {a: b}}, status: {phase: Succeeded}"),
		})
		assert.Equal(t, []preflight.VM{
			{Name: "apps/pinned", Node: "node2", Fate: preflight.Stop, Reason: "has a node selector"},
			{Name: "apps/vm", Node: "node1", Fate: preflight.Migrate},
		}, preflight.Run(t.Context(), reach(t, reader), usualOptions).VMs)
	})

	t.Run("requests", func(t *testing.T) { testRequests(t, c) })

	t.Run("every check has every kind of case", func(t *testing.T) {
		for _, id := range preflight.CheckIDs() {
			assert.Subset(t, seen[id], []string{"passing", "failing", "unreadable"}, "the check %s lacks a case in liveCases", id)
			assert.Contains(t, c.needs, id, "docs/checks.md lacks a row")
		}
	})
}

// testOnNodes has few runs, since each waits for its Jobs.
func testOnNodes(t *testing.T, c *liveCluster, saw func(what string, ids ...string)) {
	const ofHosts = "host-network host-state-partition host-certificates"
	report := c.onNodes(t, jobsUser, goodHost())
	require.Equal(t, strings.Join(preflight.CheckIDs(), " "), idsWith(report, pass), report.With(skipped))
	saw("passing", preflight.CheckIDs()...)

	report = c.onNodes(t, jobsUser, goodHost(func(h *simHost) {
		h.facts.Network.CustomConfig, h.facts.State.Bytes, h.facts.Certificates.Files[0].NotAfter = "", 8<<30, time.Now().AddDate(0, 0, -1)
		h.dryRun.Disk.Used = 80 << 30
	}))
	for id, result := range map[string]preflight.Result{"disk": fail, "host-network": preflight.Warn, "host-state-partition": fail, "host-certificates": fail} {
		check := find(t, report, id)
		assert.Equal(t, result, check.Result, id)
		assert.Equal(t, []string{"node2"}, check.Objects, id)
		assert.NotEmpty(t, check.Next, id)
		saw("failing", id)
	}

	report = c.onNodes(t, jobsUser, goodHost(func(h *simHost) { h.cutOff = true }))
	assert.Equal(t, "nodes-reach-mirror", idsWith(report, fail))
	assert.Equal(t, ofHosts, idsWith(report, skipped))
	saw("failing", "nodes-reach-mirror")

	report = c.onNodes(t, readOnlyUser, goodHost())
	assert.Equal(t, preflight.Incomplete, report.Verdict)
	assert.Equal(t, "nodes-reach-mirror "+ofHosts, idsWith(report, skipped))
	for _, check := range report.With(skipped) {
		assert.Equal(t, "create pods in the namespace harvester-system", check.Permission, check.ID)
		saw("unreadable", check.ID)
	}

	var left batchv1.JobList
	require.NoError(t, c.Admin.List(t.Context(), &left))
	assert.Empty(t, left.Items)
}

type roundTripper func(*http.Request) (*http.Response, error)

func (f roundTripper) RoundTrip(request *http.Request) (*http.Response, error) { return f(request) }

// testRequests puts a pod at fault on the second page, and watches what a run asks for.
func testRequests(t *testing.T, c *liveCluster) {
	pods := objects{object("Pod", "apps/z", notReady("ContainersNotReady"))}
	for i := range 250 {
		pods = append(pods, fakecluster.Object{Kind: "Pod", Key: fmt.Sprint("apps/p", i)})
	}
	c.change(t, pods)
	var lock sync.Mutex
	var requests []*http.Request
	config := c.as(readOnlyUser)
	config.Wrap(func(next http.RoundTripper) http.RoundTripper {
		return roundTripper(func(request *http.Request) (*http.Response, error) {
			lock.Lock()
			requests = append(requests, request)
			lock.Unlock()
			return next.RoundTrip(request)
		})
	})
	report := preflight.Run(t.Context(), preflight.Cluster{Reader: c.client(t, config)}, usualOptions, preflight.Health, preflight.Precheck)
	assert.Equal(t, []string{"apps/z"}, find(t, report, "pods-ready").Objects)

	pages := map[string]int{}
	for _, request := range requests {
		assert.Equal(t, http.MethodGet, request.Method)
		last := request.URL.Path[strings.LastIndex(request.URL.Path, "/")+1:]
		isList := slices.ContainsFunc(c.permissions(), func(p string) bool { return p == "list "+last || strings.HasPrefix(p, "list "+last+".") })
		if isList {
			assert.NotEmpty(t, request.URL.Query().Get("limit"), request.URL)
			pages[request.URL.Path]++
		}
		if last == "local-kubeconfig" {
			assert.Contains(t, request.Header.Get("Accept"), "as=PartialObjectMetadata")
		}
	}
	assert.Equal(t, 2, pages["/api/v1/pods"])
	delete(pages, "/api/v1/pods")
	for path, count := range pages {
		assert.Equal(t, 1, count, path)
	}
}
