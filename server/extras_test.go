package server_test

import (
	"bytes"
	"compress/gzip"
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/google/go-containerregistry/pkg/v1/types"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/harvester-upgrade-repo/upgrade-repo/repo/repotest"
	"github.com/harvester-upgrade-repo/upgrade-repo/server"
	"github.com/harvester-upgrade-repo/upgrade-repo/server/internal/servertest"
)

func TestExtras(t *testing.T) {
	var chart bytes.Buffer
	packer := gzip.NewWriter(&chart)
	_, err := packer.Write(repotest.Tar(
		repotest.File{Path: "app/charts/sub/Chart.yaml", Data: []byte("name: sub\nversion: 9.0.0\n")},
		repotest.File{Path: "app/Chart.yaml", Data: []byte("apiVersion: v2\nname: app\nversion: 1.2.3\ndigest: stale\nappVersion: \"1.10\"\n")}))
	require.NoError(t, err)
	require.NoError(t, packer.Close())
	image := repotest.Image{Name: "quay.io/team/app:v1", Layers: []repotest.Layer{repotest.NewLayer(7, 1000)}}
	folder := filepath.Dir(servertest.WriteTemp(t, "renamed.tgz", chart.Bytes()))
	archive := repotest.Archive{Images: []repotest.Image{image}, Compression: repotest.Gzip}
	require.NoError(t, os.WriteFile(filepath.Join(folder, "images.tgz"), archive.Bytes(), 0o644))

	s := servertest.Start(t, server.Config{Extras: []string{folder}, LazyIndex: true})
	servertest.RequireValid(t, s.Pull("team/app:v1"), image, types.OCILayerZStd)
	index := s.Get("/charts/index.yaml").Body
	for _, line := range []string{"- app-1.2.3.tgz", `appVersion: "1.10"`, fmt.Sprintf("digest: %x", sha256.Sum256(chart.Bytes()))} {
		assert.Contains(t, index, line)
	}
	assert.Equal(t, chart.String(), s.Get("/charts/app-1.2.3.tgz").Body)

	_, err = server.New(server.Config{Releases: []server.Release{servertest.OpenRelease(t, repotest.SampleISO())}, Extras: []string{t.TempDir()}})
	assert.ErrorContains(t, err, "holds no OCI layout")
}
