//go:build integration

package e2e

import (
	"bytes"
	"context"
	"io"
	"math/rand/v2"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/opencontainers/go-digest"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/harvester-upgrade-repo/upgrade-repo/internal/testkit/harness"
	"github.com/harvester-upgrade-repo/upgrade-repo/repo"
	"github.com/harvester-upgrade-repo/upgrade-repo/repo/api"
	"github.com/harvester-upgrade-repo/upgrade-repo/repo/repotest"
)

// bulkyISO has one image, whose layer is far larger than a connection's buffers.
func bulkyISO(t *testing.T) (iso string, archive repotest.Archive) {
	layer := repotest.Tar(repotest.File{Path: "text", Data: repotest.Text(1, 8<<20)}, repotest.File{Path: "noise", Data: repotest.Noise(1, 48<<20)})
	archive = repotest.Archive{Name: "images", Window: 2 << 20, Images: []repotest.Image{{Name: "docker.io/rancher/bulky:v1", Layers: []repotest.Layer{layer}}}}
	iso = filepath.Join(harness.OpenDir(t), "harvester.iso")
	require.NoError(t, repotest.Release{Version: "v1.8.0", Archives: []repotest.Archive{archive}}.WriteISO(iso))
	return iso, archive
}

func requireWholeLayer(t *testing.T, client *repo.Client, image api.Image, midway func()) {
	t.Helper()
	blob := image.Layers[0].Blob
	stream, err := client.OpenBlob(t.Context(), image.Name, blob, 0)
	require.NoError(t, err)
	defer stream.Close()
	verifier := blob.Digest.Verifier()
	_, err = io.CopyN(verifier, stream, 1<<20)
	require.NoError(t, err)
	midway()
	_, err = io.Copy(verifier, stream)
	require.NoError(t, err)
	require.True(t, verifier.Verified())
}

func requireServesWhole(t *testing.T, server *harness.Server, want []api.Image) {
	t.Helper()
	require.Equal(t, want, servedImages(t, server))
	client, err := repo.NewClient(server.URL, nil)
	require.NoError(t, err)
	requireWholeLayer(t, client, want[0], func() {})
}

func mountTmpfs(t *testing.T, options string) string {
	dir := harness.OpenDir(t)
	require.NoError(t, syscall.Mount("tmpfs", dir, "tmpfs", 0, options), "this test needs root")
	t.Cleanup(func() { assert.NoError(t, syscall.Unmount(dir, syscall.MNT_DETACH)) })
	return dir
}

func TestServeUnderFaults(t *testing.T) {
	iso, archive := bulkyISO(t)
	started := time.Now()
	want := servedImages(t, harness.Serve(t, iso))
	indexing := time.Since(started)

	t.Run("SIGTERM lets a transfer finish", func(t *testing.T) {
		server := harness.Serve(t, iso)
		response, err := http.Get(server.URL + "/harvester-iso/" + archive.Path())
		require.NoError(t, err)
		defer response.Body.Close()
		server.Signal(syscall.SIGTERM)
		server.Await(t, "it stopped listening", func() bool { return harness.Status(server.URL+"/healthz") == 0 })
		require.False(t, server.Ended())
		got, err := digest.FromReader(response.Body)
		require.NoError(t, err)
		assert.Equal(t, digest.FromBytes(archive.Bytes()), got)
		assert.Zero(t, server.Wait(t))
	})

	t.Run("kill -9 while indexing", func(t *testing.T) {
		for range 8 {
			cacheDir := harness.OpenDir(t)
			victim, survivor := harness.Serve(t, iso, "--cache-dir", cacheDir), harness.Serve(t, iso, "--cache-dir", cacheDir)
			time.Sleep(rand.N(indexing / 2))
			victim.Kill()
			requireServesWhole(t, survivor, want)
			leftovers, err := filepath.Glob(filepath.Join(cacheDir, "*", "*.tmp"))
			require.NoError(t, err)
			assert.Empty(t, leftovers)
		}
	})

	t.Run("a replica dies in mid-transfer", func(t *testing.T) {
		var behindService atomic.Pointer[harness.Server]
		first, second := harness.Serve(t, iso), harness.Serve(t, iso)
		behindService.Store(first)
		service := &http.Transport{DialContext: func(context.Context, string, string) (net.Conn, error) {
			return net.Dial("tcp", behindService.Load().Address)
		}}
		client, err := repo.NewClient(first.URL, &http.Client{Transport: service})
		require.NoError(t, err)
		resumed := false
		client.OnRetry = func(error) { resumed = true }
		requireWholeLayer(t, client, want[0], func() { behindService.Swap(second).Kill() })
		assert.True(t, resumed)
	})

	t.Run("a full cache disk", func(t *testing.T) {
		cacheDir := mountTmpfs(t, "size=256k")
		var stderr bytes.Buffer
		images := exec.Command(harness.Isotool, "images", iso, "--cache-dir", cacheDir)
		images.Stderr = &stderr
		require.EqualError(t, images.Run(), "exit status 1")
		assert.Regexp(t, `^isotool: .*images.tar.zst: cannot write the cache: .*space.*--cache-dir\n$`, stderr.String())
		assert.Less(t, harness.DiskUse(t, cacheDir), int64(4096))

		server := harness.Serve(t, iso, "--cache-dir", cacheDir)
		assert.Equal(t, http.StatusServiceUnavailable, harness.Status(server.URL+"/v2/rancher/bulky/manifests/v1"))
		assert.Equal(t, http.StatusOK, harness.Status(server.URL+"/harvester-iso/harvester-release.yaml"))
		require.NoError(t, syscall.Mount("", cacheDir, "", syscall.MS_REMOUNT, "size=100m"))
		server.AwaitOK(t, "/readyz/registry")
		requireServesWhole(t, server, want)
	})

	t.Run("a read-only cache that is warm", func(t *testing.T) {
		cacheDir := mountTmpfs(t, "size=100m")
		harness.Run(t, harness.Isotool, "images", iso, "--cache-dir", cacheDir)
		require.NoError(t, syscall.Mount("", cacheDir, "", syscall.MS_REMOUNT|syscall.MS_RDONLY, ""))
		requireServesWhole(t, harness.Serve(t, iso, "--cache-dir", cacheDir), want)
	})

	t.Run("a user without a home", func(t *testing.T) {
		cmd := harness.Unprivileged(exec.Command(harness.Isotool, "serve", filepath.Dir(iso), "--listen", "127.0.0.1:0"))
		temp := harness.OpenDir(t)
		cmd.Env = []string{"HOME=/nonexistent", "TMPDIR=" + temp}
		requireServesWhole(t, harness.StartServe(t, cmd), want)
		entries, err := os.ReadDir(temp)
		require.NoError(t, err)
		assert.Len(t, entries, 1)
	})
}
