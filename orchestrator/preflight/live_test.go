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

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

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
		for _, check := range preflight.Run(t.Context(), reach(t, reader), usualOptions).Checks {
			assert.Equal(t, pass, check.Result, "%s: %s", check.ID, check)
			saw("passing", check.ID)
		}
	})

	for _, row := range liveCases {
		t.Run(row.id+"/"+row.name, func(t *testing.T) {
			c.change(t, row.changes)
			cluster, options := reach(t, reader), usualOptions
			if row.denied != "" {
				cluster = c.without(t, row.denied)
			}
			if row.setUp != nil {
				row.setUp(t, &cluster, &options)
			}
			report := preflight.Run(t.Context(), cluster, options)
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
			report := preflight.Run(t.Context(), c.without(t, permission), usualOptions)
			expected := c.checksThatNeed(report, permission)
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
		if !strings.Contains(resource, ".") {
			continue
		}
		t.Run("no CRD "+resource, func(t *testing.T) {
			if !c.withdraw(t, resource) {
				return
			}
			// A client that has seen the kind gets a 404, and a new one finds no such kind.
			for _, cluster := range []preflight.Cluster{reach(t, reader), reach(t, c.client(t, c.as(readOnlyUser)))} {
				report := preflight.Run(t.Context(), cluster, usualOptions)
				expected := c.checksThatNeed(report, permission)
				if strings.HasPrefix(resource, "upgradeplans.") {
					expected = "" // Without the manager no plan can be running.
				}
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
