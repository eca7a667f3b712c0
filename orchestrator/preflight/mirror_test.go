package preflight_test

import (
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/internal/fakecluster"
	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/preflight"
	"github.com/harvester-upgrade-repo/upgrade-repo/repo/repotest"
)

func TestFaultsOfTheMirror(t *testing.T) {
	damaged := func(archive int) *preflight.Mirror {
		_, release := repotest.Sample()
		release.Files = map[string][]byte{release.Archives[archive].Path(): release.Archives[archive].Bytes()[:500]}
		return serveMirror(t, release.Dir(t), "")
	}
	other := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "{}") }))
	defer other.Close()
	cluster := reach(t, fakecluster.New(t, healthy(1, object("Node", "node1", runnable))...))
	for _, c := range []struct {
		mirror *preflight.Mirror
		// message is that of the check mirror, and results those of version, disk and iso-checksum.
		message, results string
	}{
		{deadMirror, "connection refused", "skipped skipped skipped"},
		{&preflight.Mirror{URL: other.URL}, "does not answer as a repo does", "skipped skipped skipped"},
		{serveMirror(t, repotest.SampleISO(), strings.Repeat("a", 128)), "wrong checksum", "skipped skipped fail"},
		{damaged(0), "the release is incomplete", "pass skipped warn"},
		{damaged(3), "cannot read bundle/", "pass pass warn"},
	} {
		report := preflight.Run(t.Context(), cluster, preflight.Options{Mirror: c.mirror})
		check := find(t, report, "mirror")
		assert.Equal(t, preflight.Fail, check.Result, c.message)
		assert.Contains(t, check.Message, c.message)
		var results []string
		for _, id := range []string{"version", "disk", "iso-checksum"} {
			results = append(results, string(find(t, report, id).Result))
		}
		assert.Equal(t, c.results, strings.Join(results, " "), c.message)
		assert.Equal(t, preflight.Pass, find(t, report, "nodes-ready").Result)
	}
}
