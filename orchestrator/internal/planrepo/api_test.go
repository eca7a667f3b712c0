package planrepo

import (
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/internal/planstate"
	"github.com/harvester-upgrade-repo/upgrade-repo/repo/api"
)

func answering[T any](t *testing.T, code int, body T) API {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		w.WriteHeader(code)
		assert.NoError(t, json.NewEncoder(w).Encode(body))
	}))
	t.Cleanup(server.Close)
	return API{URL: server.URL}
}

func TestReleaseKeepsEveryValueAsText(t *testing.T) {
	values := map[string]string{"harvester": "1234e56", "os": `Harvester <"1"> & é`, "kubernetes": "v1.35.2+rke2r1", "a.b.0": "null"}
	release, err := answering(t, http.StatusOK, api.Release{Release: values, Archives: []api.Archive{{Size: 3}, {Size: 4}}}).Release(t.Context())
	require.NoError(t, err)
	assert.Equal(t, values, release.File.Map())
	assert.EqualValues(t, 7, release.ArchiveBytes)
}

func TestAReleaseThatLacksAVersionFailsThePlan(t *testing.T) {
	for _, key := range []string{"harvester", "os", "kubernetes"} {
		values := map[string]string{"harvester": "v1.8.0", "os": "Harvester v1.8.0", "kubernetes": "v1.35.2+rke2r1"}
		delete(values, key)
		_, err := answering(t, http.StatusOK, api.Release{Release: values}).Release(t.Context())
		assert.Regexp(t, `^ISOUnreadable: .*"`+key+`"`, err)
	}
}

func TestOnlyARepoThatIsNotReadyIsWaitedFor(t *testing.T) {
	ask := func(code int) error {
		_, err := answering(t, code, api.Error{}).CleanupList(t.Context(), "v1.7.1")
		require.Error(t, err)
		return err
	}
	assert.ErrorAs(t, ask(http.StatusServiceUnavailable), new(planstate.Waiting))
	assert.NotErrorAs(t, ask(http.StatusBadRequest), new(planstate.Waiting))
	assert.ErrorAs(t, ask(http.StatusNotFound), new(*NoCleanupListError))
	assert.ErrorAs(t, ask(http.StatusConflict), new(*NoCleanupListError))
}
