package compare_test

import (
	"bytes"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/harvester-upgrade-repo/upgrade-repo/isotool"
	"github.com/harvester-upgrade-repo/upgrade-repo/preload"
	"github.com/harvester-upgrade-repo/upgrade-repo/preload/compare"
	"github.com/harvester-upgrade-repo/upgrade-repo/preload/workloads"
	"github.com/harvester-upgrade-repo/upgrade-repo/repo/repotest"
)

func TestDiffReadsAListFromStdin(t *testing.T) {
	result, err := compare.Diff(t.Context(), compare.DiffRequest{Old: "-", New: repotest.SampleISO()},
		compare.Options{Stdin: strings.NewReader("alpine:3\nrancher/gone:v1\n")})
	require.NoError(t, err)
	assert.Equal(t, []string{"docker.io/library/alpine:3"}, result.Diff.Kept)
	assert.Equal(t, []string{"docker.io/rancher/gone:v1"}, result.Diff.Cleanup)
}

func TestDiffFailsWhenAnISOsServerFailsDuringIndexing(t *testing.T) {
	iso, err := os.ReadFile(repotest.SampleISO())
	require.NoError(t, err)
	indexing := make(chan struct{})
	origin := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		select {
		case <-indexing:
			http.Error(w, "the link has expired", http.StatusForbidden)
		default:
			http.ServeContent(w, r, "", time.Unix(1, 0), io.NewSectionReader(bytes.NewReader(iso), 0, int64(len(iso))))
		}
	}))
	defer origin.Close()

	_, err = compare.Diff(t.Context(), compare.DiffRequest{Old: origin.URL + "/old.iso", New: repotest.SampleISO()}, compare.Options{
		CacheDir: t.TempDir(),
		OnIndexing: func(func() (int64, int64)) func() {
			close(indexing)
			return func() {}
		},
	})
	assert.ErrorIs(t, err, isotool.ErrRead)
}

func TestDiffDoesNotTakeAnEmptyListForARelease(t *testing.T) {
	_, release := repotest.Sample()
	release.Earlier["v1.7.1"] = nil
	_, err := compare.Diff(t.Context(), compare.DiffRequest{Old: "v1.7.1", New: release.Dir(t)}, compare.Options{CacheDir: t.TempDir()})
	assert.ErrorContains(t, err, "names no image")
}

func TestCheckStillGivesAVerdictOnANetInstallISO(t *testing.T) {
	_, release := repotest.Sample()
	release.Archives = []repotest.Archive{{Name: "harvester-repo-images-v1.8.0", Images: release.Archives[0].Images[:1]}}
	fleet := []workloads.Workload{{Kind: "Deployment", Namespace: "cattle-fleet-system", Name: "fleet-controller", Images: []string{"docker.io/rancher/fleet:v0.14.1"}}}
	result, err := compare.Check(t.Context(), release.Dir(t),
		compare.CheckRequest{Cluster: &preload.Cluster{Version: "v1.7.1"}, Workloads: fleet}, compare.Options{CacheDir: t.TempDir()})
	require.NoError(t, err)
	assert.False(t, result.Eligible)
	assert.True(t, result.FromNotListed)
	assert.Equal(t, []preload.WorkloadImage{{Name: fleet[0].Images[0], UsedBy: []string{fleet[0].String()}}}, result.Missing)
}
