package api_test

import (
	"encoding/json"
	"net/http"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/harvester-upgrade-repo/upgrade-repo/repo/api"
	"github.com/harvester-upgrade-repo/upgrade-repo/repo/repotest"
	"github.com/harvester-upgrade-repo/upgrade-repo/server/internal/servertest"
)

func TestDirectoryFollowsLinksOnlyWithinTheSource(t *testing.T) {
	_, release := repotest.Sample()
	release.Files = map[string][]byte{"links/plain": []byte("abc")}
	root := release.Dir(t)
	for name, target := range map[string]string{"file": "plain", "folder": "../bundle", "out": t.TempDir()} {
		require.NoError(t, os.Symlink(target, filepath.Join(root, "links", name)))
	}
	s := servertest.NewInProcess(t, root)
	var directory api.Directory
	require.NoError(t, json.Unmarshal([]byte(s.Text("/api/v1/files?path=/links/")), &directory))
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
		assert.Equal(t, http.StatusNotFound, s.Answer(http.MethodGet, "/api/v1/files?path="+path).Code, path)
	}
}
