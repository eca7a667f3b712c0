package extras_test

import (
	"bytes"
	"compress/gzip"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/harvester-upgrade-repo/upgrade-repo/internal/extras"
	"github.com/harvester-upgrade-repo/upgrade-repo/repo"
	"github.com/harvester-upgrade-repo/upgrade-repo/repo/repotest"
)

func packChart(t *testing.T, chartYAML string) []byte {
	var packaged bytes.Buffer
	packer := gzip.NewWriter(&packaged)
	_, err := packer.Write(repotest.Tar(repotest.File{Path: "app/Chart.yaml", Data: []byte(chartYAML)}))
	require.NoError(t, err)
	require.NoError(t, packer.Close())
	return packaged.Bytes()
}

func openFolder(t *testing.T, files map[string][]byte) (extras.Set, error) {
	folder := t.TempDir()
	for name, data := range files {
		require.NoError(t, os.WriteFile(filepath.Join(folder, name), data, 0o644))
	}
	indexer := repo.NewIndexer(t.TempDir(), nil)
	t.Cleanup(func() { assert.NoError(t, indexer.Close()) })
	return extras.Open(indexer, []string{folder}, "amd64")
}

func TestChartsAreToldFromImageArchivesByContent(t *testing.T) {
	chart := packChart(t, "name: app\nversion: 1.2.3\n")
	image := repotest.Image{Name: "quay.io/team/app:v1", Layers: []repotest.Layer{repotest.NewLayer(7, 1000)}}
	archive := repotest.Archive{Images: []repotest.Image{image}, Compression: repotest.Gzip}.Bytes()
	set, err := openFolder(t, map[string][]byte{"a.tgz": chart, "copy.tgz": chart, "b.tgz": archive, ".hidden.tgz": archive, "README": nil})
	require.NoError(t, err)
	require.Len(t, set.Charts, 1)
	assert.Equal(t, "app-1.2.3.tgz", set.Charts[0].FileName())
	require.Len(t, set.Catalogs, 1)
	require.NoError(t, set.Catalogs[0].Wait(t.Context()))
	assert.Equal(t, image.Name, set.Catalogs[0].Images().Images[0].Name)
}

func TestEveryFileInAFolderIsOpenedOrNamed(t *testing.T) {
	archive := repotest.Archive{Images: []repotest.Image{{Name: "quay.io/team/app:v1"}}}.Tar()
	skipped := map[string]string{
		"a.tar.xz": "unpack it", "b.TAR.BZ2": "unpack it", "c.zip": "unpack it",
		"d.tar.part": "does not end in", "no-suffix": "does not end in", ".e.tar": "hidden",
	}
	files := map[string][]byte{"F.TAR": archive, "g.Tar": archive}
	for name := range skipped {
		files[name] = archive
	}
	set, err := openFolder(t, files)
	require.NoError(t, err)
	assert.Len(t, set.Catalogs, 2)
	assert.Len(t, set.Warnings, len(skipped))
	for name, reason := range skipped {
		assert.Regexp(t, regexp.QuoteMeta(name)+" is skipped: .*"+reason, strings.Join(set.Warnings, "\n"))
	}
}

func TestBadExtrasAreRefused(t *testing.T) {
	for message, files := range map[string]map[string][]byte{
		"holds no OCI layout":            {"README": nil},
		"a.tar.xz is skipped":            {"a.tar.xz": nil},
		"gives no name and version":      {"a.tgz": packChart(t, "name: app\n")},
		"also holds the chart app 1.2.3": {"a.tgz": packChart(t, "name: app\nversion: 1.2.3\n"), "b.tgz": packChart(t, "name: app\nversion: 1.2.3\ntype: library\n")},
	} {
		_, err := openFolder(t, files)
		assert.ErrorContains(t, err, message)
	}
}

// A pull into an empty folder of extras makes a layout of it, and people go on putting files there.
func TestExtrasInsideALayoutAreNamed(t *testing.T) {
	folder := t.TempDir()
	layout := filepath.Join(folder, "site")
	for _, name := range []string{"oci-layout", "index.json", "manifest.json", "blobs/sha256/0", ".pull/lock", ".a.tar", "app.TAR", "b.tar.xz", "chart.tgz", "inner/oci-layout"} {
		require.NoError(t, os.MkdirAll(filepath.Dir(filepath.Join(layout, name)), 0o755))
		require.NoError(t, os.WriteFile(filepath.Join(layout, name), nil, 0o644))
	}
	for _, given := range []string{layout, folder} {
		paths, warnings, err := extras.List(given)
		require.NoError(t, err)
		assert.Equal(t, []string{layout}, paths)
		require.Len(t, warnings, 4)
		for i, name := range []string{"app.TAR", "b.tar.xz", "chart.tgz", "inner"} {
			assert.Contains(t, warnings[i], filepath.Join(layout, name)+" is skipped: it lies inside an OCI layout")
		}
	}
}
