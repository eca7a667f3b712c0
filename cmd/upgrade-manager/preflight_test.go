//go:build integration

package main

import (
	"encoding/json"
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/harvester-upgrade-repo/upgrade-repo/cmd/internal/cli"
	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/preflight"
	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/simcluster"
)

func TestPreflight(t *testing.T) {
	c := simcluster.New(t, 2)
	run, mirror := operatorOf(t, c), serveSample(t, "--sha512", c.SampleSum())
	// refuse answers the requests whose path has the given part with a status code.
	refuse := func(part string, code int) {
		c.Follow(simcluster.Script{
			Kubelet: func(string) simcluster.Kubelet { return simcluster.Kubelet{UsedGiB: 80} },
			Refuse: func(r *http.Request) int {
				assert.Equal(t, http.MethodGet, r.Method, "preflight must only read: %s", r.URL.Path)
				if strings.Contains(r.URL.Path, part) {
					return code
				}
				return 0
			},
		})
	}
	refuse("", 0)
	for _, node := range c.Nodes {
		c.Apply("{apiVersion: v1, kind: Node, metadata: {name: %s}, status: {nodeInfo: {architecture: amd64}}}", node)
	}

	t.Run("a go names what was skipped", func(t *testing.T) {
		got := run("preflight", mirror+"/releases/v1.8.0")
		require.Equal(t, cli.ExitDone, got.code, got)
		assert.Regexp(t, `(?m)^Go, as far as it was checked; \d+ checks skipped \(.*host-certificates\)`, got.stdout)
		assert.Regexp(t, `host-network +skipped .*--on-nodes`, got.stdout)
		assert.Regexp(t, `node2 +at most \d+ KiB +at most \d+ KiB +5.0 GiB below 85% +80 GiB of 100 GiB`, got.stdout)
		assert.Contains(t, got.stdout, `skipGarbageCollectionThresholdCheck: "true" on the Upgrade`)
	})

	t.Run("the report for a change board", func(t *testing.T) {
		c.Apply(`{apiVersion: batch/v1, kind: CronJob, metadata: {name: odd, namespace: default}, spec: {schedule: "@daily", jobTemplate: {spec: {template:
			{spec: {restartPolicy: Never, containers: [{name: main, image: "<b>x</b>|[y](z)\e[2J"}]}}}}}}`)
		got := run("preflight", strings.Replace(mirror, "//", "//user:hush@", 1), "-o", "markdown")
		require.Equal(t, cli.ExitDone, got.code, got)
		for _, want := range []string{
			"# Upgrade of Harvester v1.7.1 to v1.8.0\n", "| ISO checksum | verified: SHA-512 " + c.SampleSum(),
			"| os | Harvester v1.7.1 | Harvester v1.8.0 |", "The release adds 7 images, drops 7 and keeps 3.", "| node1 | at most ",
			"| nodes-ready | pass |", "## Not checked\n", "- host-network: ", "CronJob default/odd",
		} {
			assert.Contains(t, got.stdout, want)
		}
		for _, unwanted := range []string{"hush", "<b>", "[y]", "\x1b"} {
			assert.NotContains(t, got.stdout+got.stderr, unwanted)
		}
		text := run("preflight", mirror).stdout
		assert.Contains(t, text, "is named by CronJob default/odd")
		assert.NotContains(t, text, "\x1b")
	})

	t.Run("the report lists the VMs, or says that it cannot", func(t *testing.T) {
		report := func() string { return run("preflight", mirror, "-o", "markdown").stdout }
		assert.Contains(t, report(), "## Virtual machines\n\nNo VM is running.\n")

		const vmi = "{apiVersion: kubevirt.io/v1, kind: VirtualMachineInstance, metadata: {name: %s, namespace: default}, status: {phase: Running, %s}}"
		c.Apply(vmi, "free", "nodeName: node1")
		c.Apply(vmi, "held", `nodeName: node2, conditions: [{type: LiveMigratable, status: "False", message: "<b>a</b>|b"}]`)
		assert.Contains(t, report(), `Of 2 running VMs, 1 will stop and 1 will move.

| VM | Node | When its node is upgraded |
| --- | --- | --- |
| default/held | node2 | stops, since it is not live-migratable: &lt;b&gt;a&lt;/b&gt;\|b |
| default/free | node1 | moves to another node, and keeps running |
`)
		c.Apply(vmi, "held", `nodeName: node2, conditions: []`)

		refuse("/virtualmachineinstances", http.StatusForbidden)
		assert.Contains(t, report(), "## Virtual machines\n\nIt is not known which VMs will stop or move: ")
		refuse("", 0)
	})

	t.Run("a dead mirror stops no other check", func(t *testing.T) {
		got := run("preflight", "http://127.0.0.1:1", "-o", "json")
		assert.Equal(t, cli.ExitNo, got.code)
		assert.Contains(t, got.stderr, "1 check failed (mirror)")
		var report preflight.Report
		require.NoError(t, json.Unmarshal([]byte(got.stdout), &report))
		assert.Equal(t, preflight.NoGo, report.Verdict)
		assert.Equal(t, "nodes-ready", report.With(preflight.Pass)[0].ID)
		document := run("preflight", "http://127.0.0.1:1", "-o", "markdown").stdout
		assert.Contains(t, document, "**No go: 1 check failed (mirror).**")
		assert.Contains(t, document, "## What changes\n\nThis is not known")
	})

	t.Run("a forbidden read is no go-ahead", func(t *testing.T) {
		refuse("/proxy/", http.StatusForbidden)
		got := run("preflight", mirror)
		assert.Equal(t, cli.ExitDone, got.code)
		assert.Regexp(t, `(?m)^Incomplete: .*skipped \(.*\bdisk, `, got.stdout)
		assert.Contains(t, got.stdout, "not measured")
	})

	t.Run("refused credentials are an error", func(t *testing.T) {
		refuse("", http.StatusUnauthorized)
		got := run("preflight", mirror)
		assert.Equal(t, cli.ExitFailed, got.code)
		assert.Empty(t, got.stdout)
	})
}
