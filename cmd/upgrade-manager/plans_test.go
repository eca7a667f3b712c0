//go:build integration

package main

import (
	"context"
	"encoding/json"
	"io"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/harvester-upgrade-repo/upgrade-repo/cmd/internal/cli"
	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator"
	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/simcluster"
	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/upgradeplan"
)

const (
	// isoURL does not answer: the importer's stand-in supplies the sample ISO.
	isoURL = "http://127.0.0.1:1/harvester.iso"
	plan   = "{apiVersion: management.harvesterhci.io/v1beta1, kind: UpgradePlan, metadata: {name: up}}"
)

func versionNamed(name string) string {
	return "apiVersion: harvesterhci.io/v1beta1\nkind: Version\nmetadata: {name: " + name + ", namespace: harvester-system}\n"
}

func operatorOf(t *testing.T, c *simcluster.Cluster) func(args ...string) result {
	kubeconfig := c.AdminKubeconfig()
	return func(args ...string) result {
		ctx, cancel := context.WithTimeout(t.Context(), simcluster.Patience)
		defer cancel()
		return execute(ctx, &connection{dial: simcluster.Dial(c.CertificateAddress())}, append(args, "--kubeconfig", kubeconfig)...)
	}
}

func TestStartWatchAndResume(t *testing.T) {
	c := simcluster.New(t, 2)
	run := operatorOf(t, c)
	assert.Contains(t, run("status").stderr, "the cluster has no UpgradePlan; create one with `upgrade-manager start`")
	c.Follow(simcluster.Script{Jobs: map[string]simcluster.Fate{"pre-drain node1": {Fails: true, Log: "a VM would not migrate"}}})
	c.Animate()
	startManager(t, c)
	mirror := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		_, _ = io.WriteString(w, versionNamed("next")+"spec: {isoURL: "+isoURL+", isoChecksum: "+c.SampleSum()+"}")
	}))
	defer mirror.Close()

	assert.Equal(t, result{stdout: "Created UpgradePlan up. Follow it with: upgrade-manager status up --watch\n"},
		run("start", mirror.URL+"/version.yaml", "--name", "up", "--preload-concurrency", "1"))
	assert.JSONEq(t, `{"version": "next", "imagePreloadOption": {"concurrency": 1}}`, c.Field(plan, "spec"))

	failed := run("status", "--watch")
	assert.Equal(t, cli.ExitNo, failed.code)
	assert.Regexp(t, `(?s)Phase: +Failed.*a VM would not migrate.*upgrade-manager resume up.*NodeUpgrade +failed.*node1 +PreDrainFailed`, failed.stdout)

	c.Follow(simcluster.Script{})
	assert.Equal(t, cli.ExitDone, run("resume").code)
	assert.Equal(t, cli.ExitDone, run("status", "up", "--watch").code)

	var summary upgradeplan.Summary
	require.NoError(t, json.Unmarshal([]byte(run("status", "-o", "json").stdout), &summary))
	assert.Equal(t, []string{"Succeeded", "v1.7.1", "v1.8.0"}, []string{string(summary.Phase), summary.From, summary.To})
	assert.Len(t, summary.Stages, 8)
	assert.Len(t, summary.Nodes, 2)

	assert.Equal(t, cli.ExitNo, run("resume", "up").code)
	assert.Contains(t, run("start", isoURL, "--name", "up").stdout, "Refused: UpgradePlan up exists already")
}

func TestDryRunChecksAndChangesNothing(t *testing.T) {
	c := simcluster.New(t, 2)
	run := operatorOf(t, c)
	script := simcluster.Script{
		Kubelet: func(string) simcluster.Kubelet { return simcluster.Kubelet{UsedGiB: 80} },
		Refuse: func(r *http.Request) int {
			assert.Equal(t, http.MethodGet, r.Method, r.URL.Path)
			return 0
		},
	}
	c.Follow(script)
	passed := run("start", isoURL, "--dry-run")
	assert.Equal(t, cli.ExitDone, passed.code, passed.stderr)
	assert.Regexp(t, "Warning: no checksum.*\nWarning: the ISO could not be read.*\nWarning: node1 would be 93% full.*\nWarning: node2.*\n"+
		"Warning: the check certificates was made only in part.*\n"+
		"Nothing refuses the upgrade, but these were not checked: iso, version, architecture", passed.stdout)

	c.Apply("{apiVersion: v1, kind: Node, metadata: {name: node2}, spec: {unschedulable: true}}")
	version := writeFile(t, "version.yaml", strings.ReplaceAll(versionNamed("v1.8.0")+"spec: {isoURL: "+isoURL+"}\n", "\n", "\r\n"))
	refused := run("start", version, "--dry-run", "-o", "json", "--annotation", upgradeplan.AnnotationMinCertDays+"=90")
	assert.Equal(t, cli.ExitNo, refused.code)
	var verdict orchestrator.Verdict
	require.NoError(t, json.Unmarshal([]byte(refused.stdout), &verdict))
	assert.Regexp(t, "^Version v1.8.0 exists with another URL.*\nnodes are cordoned: node2.*\nCertificatesExpiring: .*$", strings.Join(verdict.Refusals, "\n"))

	assert.Equal(t, cli.ExitNo, run("start", isoURL).code, "a start that is refused writes nothing either")

	c.Apply("{apiVersion: v1, kind: Node, metadata: {name: node2}, spec: {unschedulable: false}}")
	script.Kubelet = func(string) simcluster.Kubelet { return simcluster.Kubelet{Silent: true} }
	c.Follow(script)
	assert.Equal(t, cli.ExitFailed, run("start", isoURL, "--dry-run").code, "a kubelet that does not answer is an error, not a refusal")

	c.Follow(simcluster.Script{})
	assert.Equal(t, cli.ExitDone, run("start", isoURL, "--name", "up", "--sha512", strings.ToUpper(c.SampleSum()), "--stream").code)
	assert.JSONEq(t, `{"isoURL": "`+isoURL+`", "isoChecksum": "`+c.SampleSum()+`"}`, c.Field(versionNamed("up"), "spec"))
	assert.Equal(t, `"stream"`, c.Field(plan, "metadata", "annotations", upgradeplan.AnnotationISOSource))
}

func TestRequestsPerNodeDoNotGrow(t *testing.T) {
	perNode := func(nodes int) (requests int) {
		t.Run(strconv.Itoa(nodes), func(t *testing.T) {
			seen, _ := upgradeUndisturbed(t, nodes)
			requests = seen.Requests / nodes
		})
		return requests
	}
	assert.GreaterOrEqual(t, perNode(2), perNode(12))
}
