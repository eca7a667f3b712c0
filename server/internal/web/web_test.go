package web_test

import (
	"net/http"
	"net/http/httptest"
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/harvester-upgrade-repo/upgrade-repo/repo/repotest"
	"github.com/harvester-upgrade-repo/upgrade-repo/server/internal/servertest"
)

func TestPageFilesAreTypedAndLockedDown(t *testing.T) {
	s := servertest.NewInProcess(t, repotest.SampleISO())
	files, err := os.ReadDir("static")
	require.NoError(t, err)
	routes := []string{"/", "/releases/v1.8.0/"}
	for _, file := range files {
		routes = append(routes, "/page/"+file.Name())
	}
	for _, route := range routes {
		answer := s.Answer(http.MethodGet, route)
		require.Equal(t, http.StatusOK, answer.Code, route)
		assert.NotEmpty(t, answer.Header().Get("Content-Type"), route)
		assert.Contains(t, answer.Header().Get("Content-Security-Policy"), "default-src 'none'", route)
		assert.NotRegexp(t, `unsafe|\*|:`, answer.Header().Get("Content-Security-Policy"), route)

		again, request := httptest.NewRecorder(), httptest.NewRequest(http.MethodGet, route, nil)
		request.Header.Set("If-None-Match", answer.Header().Get("ETag"))
		s.ServeHTTP(again, request)
		assert.Equal(t, http.StatusNotModified, again.Code, route)
	}
	assert.Equal(t, "v1.8.0/", s.Answer(http.MethodGet, "/releases/v1.8.0").Header().Get("Location"))
	assert.Equal(t, http.StatusNotFound, s.Answer(http.MethodGet, "/page/web.go").Code)
}
