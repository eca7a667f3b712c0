package telemetry_test

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/prometheus/client_golang/prometheus/testutil/promlint"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/harvester-upgrade-repo/upgrade-repo/repo/repotest"
	"github.com/harvester-upgrade-repo/upgrade-repo/server/internal/servertest"
)

func scrape(s servertest.InProcess) (series []string) {
	for line := range strings.Lines(s.Text("/metrics")) {
		if own, ok := strings.CutPrefix(strings.TrimSpace(line), "upgrade_repo_"); ok {
			series = append(series, own)
		}
	}
	return series
}

func TestMetricsFollowRequestsAndTheIndex(t *testing.T) {
	_, release := repotest.Sample()
	release.Files = map[string][]byte{release.Archives[1].Path(): []byte("not an archive")}
	s := servertest.NewInProcess(t, release.Dir(t))
	scrape(s)
	assert.Subset(t, scrape(s), []string{`index_archives{state="pending"} 4`, "index_done_bytes 0", `registry_lookups_total{kind="blob",result="miss"} 0`})

	require.Error(t, s.Catalog().Wait(t.Context()))
	s.Answer(http.MethodHead, "/harvester-iso/rootfs.squashfs")
	for _, path := range []string{
		"/releases/v1.8.0/harvester-iso/rootfs.squashfs", "/nowhere", "/v2/rancher/shell/manifests/v0.5.0",
		"/v2/rancher/shell/manifests/v9", "/v2/rancher/absent/manifests/v1", "/v2/rancher/harvester/manifests/v1.8.0",
	} {
		s.Text(path)
	}
	var cache int64
	for _, archive := range s.Catalog().Status() {
		cache += archive.CacheBytes
	}
	assert.Subset(t, scrape(s), []string{
		`http_requests_total{code="200",route="files"} 2`, `http_requests_total{code="404",route="none"} 1`,
		`http_requests_total{code="500",route="manifest"} 1`, `http_response_bytes_total{route="files"} 8192`,
		`http_first_byte_seconds_count{route="files"} 2`, `http_request_duration_seconds_count{route="manifest"} 4`,
		`registry_lookups_total{kind="manifest",result="hit"} 1`, `registry_lookups_total{kind="manifest",result="miss"} 2`,
		`index_archives{state="ready"} 3`, `index_archives{state="failed"} 1`, fmt.Sprint("cache_bytes ", cache), "transfers 0",
	})
	problems, err := promlint.New(strings.NewReader(s.Text("/metrics"))).Lint()
	require.NoError(t, err)
	assert.Empty(t, problems)
}

func TestMetricsCountSourceErrors(t *testing.T) {
	iso, err := os.ReadFile(repotest.SampleISO())
	require.NoError(t, err)
	path := filepath.Join(t.TempDir(), "shrinking.iso")
	require.NoError(t, os.WriteFile(path, iso, 0o644))
	s := servertest.NewInProcess(t, path)
	assert.Contains(t, scrape(s), `source_errors_total{release="v1.8.0"} 0`)
	require.NoError(t, os.Truncate(path, 1))
	s.Text("/harvester-iso/rootfs.squashfs")
	assert.Regexp(t, `source_errors_total{release="v1.8.0"} [1-9]`, s.Text("/metrics"))
}

func TestClientsCannotAddSeries(t *testing.T) {
	s := servertest.NewInProcess(t, repotest.SampleISO())
	ask := func(i int) {
		for _, pattern := range []string{"/%d", "/harvester-iso/%d", "/v2/n%d/manifests/v1", "/page/%d", "/releases/%d/", "/api/v1/files?path=%d"} {
			s.Text(fmt.Sprintf(pattern, i))
			s.Answer(fmt.Sprint("METHOD", i), fmt.Sprintf(pattern, i))
		}
		scrape(s)
	}
	ask(0)
	before := len(scrape(s))
	for i := range 20 {
		ask(i)
	}
	assert.Len(t, scrape(s), before)
}
