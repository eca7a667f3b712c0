package planclient

import (
	"bytes"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/api/meta"

	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/internal/fakecluster"
	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/upgradeplan"
	"github.com/harvester-upgrade-repo/upgrade-repo/repo/repotest"
)

// serveISOs serves the sample ISO, of v1.8.0 for amd64, in good and bad ways.
func serveISOs(t *testing.T) string {
	sample, err := os.ReadFile(repotest.SampleISO())
	require.NoError(t, err)
	routes := http.NewServeMux()
	for path, content := range map[string][]byte{"/good": sample, "/cut": sample[:len(sample)/2], "/page": bytes.Repeat([]byte("<html>"), 1<<16)} {
		routes.HandleFunc(path, func(w http.ResponseWriter, r *http.Request) {
			http.ServeContent(w, r, "", time.Unix(1e9, 0), bytes.NewReader(content))
		})
	}
	routes.HandleFunc("/undated", func(w http.ResponseWriter, r *http.Request) {
		http.ServeContent(w, r, "", time.Time{}, bytes.NewReader(sample))
	})
	routes.HandleFunc("/whole", func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write(sample) })
	routes.HandleFunc("/forbidden", func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusForbidden) })
	server := httptest.NewServer(routes)
	t.Cleanup(server.Close)
	return server.URL
}

func TestDryRunTriesTheISO(t *testing.T) {
	const notRead = "iso version architecture"
	base := serveISOs(t)
	for _, c := range []struct {
		name, url, running, arch string
		stream, force            bool
		refusal, warning         string
		skipped                  string
	}{
		{name: "all is well", url: base + "/good"},
		{name: "a downgrade", url: base + "/good", running: "v1.9.0", refusal: "NotEligible: v1.9.0 to v1.8.0 is a downgrade"},
		{name: "a forced downgrade", url: base + "/good", running: "v1.9.0", force: true, warning: "forced, although v1.9.0 to v1.8.0 is a downgrade"},
		{name: "too old for the release", url: base + "/good", running: "v1.6.1", stream: true, refusal: "v1.6.1 is older than v1.7.0"},
		{name: "too old for a volume", url: base + "/good", running: "v1.7.0", refusal: "refuses the volume"},
		{name: "another architecture", url: base + "/good", arch: "arm64", force: true, refusal: "the ISO is for amd64, but node1 is arm64"},
		{name: "a wrong path", url: base + "/absent?token=hush", refusal: "404", skipped: "version"},
		{name: "a web page", url: base + "/page", refusal: "the ISO cannot be used", skipped: "version"},
		{name: "half an ISO", url: base + "/cut", refusal: "the ISO cannot be used", skipped: "version"},
		{name: "no ranges", url: base + "/whole", warning: "Range", skipped: notRead},
		{name: "no ranges to stream", url: base + "/whole", stream: true, refusal: "Range", skipped: "version"},
		{name: "no date to stream", url: base + "/undated", stream: true, refusal: "no ETag", skipped: "version"},
		{name: "forbidden to this machine", url: base + "/forbidden", warning: "could not be read from this machine", skipped: notRead},
		{name: "out of reach", url: iso.URL + "?token=hush", warning: "could not be read from this machine", skipped: notRead},
	} {
		t.Run(c.name, func(t *testing.T) {
			if c.running == "" {
				c.running = "v1.7.1"
			}
			if c.arch == "" {
				c.arch = "amd64"
			}
			plans := &Client{
				api: newCluster(t,
					fakecluster.Object{Kind: "Setting", Key: "server-version", Fields: "value: " + c.running},
					fakecluster.Object{Kind: "Node", Key: "node1", Fields: "status: {nodeInfo: {architecture: " + c.arch + "}}"}),
				core: fakecluster.Kubelets(t, map[string]fakecluster.Kubelet{"node1": {}}),
				Dial: fakecluster.APIServers(t, map[string]int{"127.0.0.1": 30}),
			}
			plan := newPlan()
			plan.Spec.Force, plan.Annotations = &c.force, map[string]string{upgradeplan.AnnotationPayload: "iso"}
			if c.stream {
				plan.Annotations[upgradeplan.AnnotationISOSource] = upgradeplan.SourceStream
			}
			verdict, err := plans.DryRun(t.Context(), plan, upgradeplan.ISO{URL: c.url, Checksum: "abc"})
			require.NoError(t, err)
			refusals, warnings := strings.Join(verdict.Refusals, "\n"), strings.Join(verdict.Warnings, "\n")
			assert.Contains(t, refusals, c.refusal)
			assert.Equal(t, c.refusal == "", refusals == "", refusals)
			assert.Contains(t, warnings, c.warning)
			assert.Equal(t, c.skipped, strings.Join(verdict.Skipped, " "))
			assert.NotContains(t, refusals+warnings, "hush")
		})
	}
}

func TestDryRunNamesWhatItDidNotLookAt(t *testing.T) {
	good := upgradeplan.ISO{URL: serveISOs(t) + "/good", Checksum: "abc"}
	cluster := newCluster(t,
		fakecluster.Object{Kind: "Node", Key: "node1", Fields: "status: {nodeInfo: {architecture: amd64}}"},
		fakecluster.Object{Kind: "EndpointSlice", Key: "default/kubernetes", Fields: "endpoints: [{addresses: [127.0.0.1]}, {addresses: [127.0.0.2]}]"})
	plans := &Client{
		api:  fakecluster.Failing(cluster, "Addon", &meta.NoKindMatchError{}),
		core: fakecluster.Kubelets(t, map[string]fakecluster.Kubelet{"node1": {}}),
		Dial: fakecluster.APIServers(t, map[string]int{"127.0.0.1": 30}),
	}
	plan := newPlan()
	verdict, err := plans.DryRun(t.Context(), plan, good)
	require.NoError(t, err)
	assert.Empty(t, verdict.Refusals)
	assert.Equal(t, []string{"addons"}, verdict.Skipped)
	assert.Regexp(t, "does not have the kind Addon.*\n.*certificates was made only in part.*127.0.0.2:6443", strings.Join(verdict.Warnings, "\n"))

	plan.Annotations = map[string]string{upgradeplan.AnnotationSkipWebhook: "true"}
	verdict, err = plans.DryRun(t.Context(), plan, good)
	require.NoError(t, err)
	assert.Equal(t, []string{"admission"}, verdict.Skipped)
}
