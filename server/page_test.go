package server

import (
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/harvester-upgrade-repo/upgrade-repo/repo/api"
	"github.com/harvester-upgrade-repo/upgrade-repo/repo/repotest"
)

func TestPageFilesAreTypedAndLockedDown(t *testing.T) {
	s := newObservedServer(t, repotest.SampleISO())
	files, err := os.ReadDir("internal/web/static")
	require.NoError(t, err)
	routes := []string{"/", "/releases/v1.8.0/"}
	for _, file := range files {
		routes = append(routes, "/page/"+file.Name())
	}
	for _, route := range routes {
		answer := s.answer(http.MethodGet, route)
		require.Equal(t, http.StatusOK, answer.Code, route)
		assert.NotEmpty(t, answer.Header().Get("Content-Type"), route)
		assert.Contains(t, answer.Header().Get("Content-Security-Policy"), "default-src 'none'", route)
		assert.NotRegexp(t, `unsafe|\*|:`, answer.Header().Get("Content-Security-Policy"), route)

		again, request := httptest.NewRecorder(), httptest.NewRequest(http.MethodGet, route, nil)
		request.Header.Set("If-None-Match", answer.Header().Get("ETag"))
		s.ServeHTTP(again, request)
		assert.Equal(t, http.StatusNotModified, again.Code, route)
	}
	assert.Equal(t, "v1.8.0/", s.answer(http.MethodGet, "/releases/v1.8.0").Header().Get("Location"))
	assert.Equal(t, http.StatusNotFound, s.answer(http.MethodGet, "/page/web.go").Code)
}

func TestDirectoryFollowsLinksOnlyWithinTheSource(t *testing.T) {
	_, release := repotest.Sample()
	release.Files = map[string][]byte{"links/plain": []byte("abc")}
	root := release.Dir(t)
	for name, target := range map[string]string{"file": "plain", "folder": "../bundle", "out": t.TempDir()} {
		require.NoError(t, os.Symlink(target, filepath.Join(root, "links", name)))
	}
	s := newObservedServer(t, root)
	var directory api.Directory
	require.NoError(t, json.Unmarshal([]byte(s.text("/api/v1/files?path=/links/")), &directory))
	require.Len(t, directory.Entries, 4)
	for i := range directory.Entries {
		assert.WithinDuration(t, time.Now(), directory.Entries[i].Modified, time.Hour)
		directory.Entries[i].Modified = time.Time{}
	}
	assert.Equal(t, []api.DirectoryEntry{
		{Name: "file", Type: api.EntryFile, Size: 3, Target: "plain"},
		{Name: "folder", Type: api.EntryDirectory, Target: "../bundle"},
		{Name: "out", Type: api.EntryOther, Target: directory.Entries[2].Target},
		{Name: "plain", Type: api.EntryFile, Size: 3},
	}, directory.Entries)
	for _, path := range []string{"links/out", "links/plain", "..", "links/../..", "absent", "%ff"} {
		assert.Equal(t, http.StatusNotFound, s.answer(http.MethodGet, "/api/v1/files?path="+path).Code, path)
	}
}
