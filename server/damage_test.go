package server_test

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"sync"
	"testing"

	"github.com/opencontainers/go-digest"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/harvester-upgrade-repo/upgrade-repo/repo/api"
	"github.com/harvester-upgrade-repo/upgrade-repo/repo/repotest"
	"github.com/harvester-upgrade-repo/upgrade-repo/server"
	"github.com/harvester-upgrade-repo/upgrade-repo/server/internal/servertest"
)

// noisyArchive has one layer that does not compress, so that its bytes can be found in the archive
// and in the cache. It is long enough to go out by sendfile.
var noisyArchive = sync.OnceValues(func() (repotest.Archive, []byte) {
	noise := repotest.Noise(3, 12<<20)
	for at := 8 << 10; at < 1<<20; at += 16 << 10 {
		clear(noise[at:][:4<<10]) // A head goes into the cache only where it compresses a little.
	}
	layer := repotest.Tar(repotest.File{Path: "noise", Data: noise})
	return repotest.Archive{Name: "images", Window: 1 << 20, Images: []repotest.Image{{Name: "docker.io/rancher/noisy:v1", Layers: []repotest.Layer{layer}}}}, noise
})

// flipByte changes one byte of a file and keeps its date, as a failing disk does.
func flipByte(t *testing.T, path string, offset int64) {
	file, err := os.OpenFile(path, os.O_RDWR, 0)
	require.NoError(t, err)
	defer file.Close()
	info, err := file.Stat()
	require.NoError(t, err)
	var one [1]byte
	_, err = file.ReadAt(one[:], offset)
	require.NoError(t, err)
	_, err = file.WriteAt([]byte{^one[0]}, offset)
	require.NoError(t, err)
	require.NoError(t, os.Chtimes(path, info.ModTime(), info.ModTime()))
}

func offsetIn(t *testing.T, path string, content []byte) int64 {
	data, err := os.ReadFile(path)
	require.NoError(t, err)
	offset := bytes.Index(data, content)
	require.GreaterOrEqual(t, offset, 0)
	return int64(offset)
}

// noisyServer serves noisyArchive from a directory.
type noisyServer struct {
	servertest.Running
	dir, archive, pack string
	// requests has one of each kind that covers the layer's bytes at 512 KiB and at 2 MiB.
	requests map[string]blobRequest
}

type blobRequest struct {
	path, byteRange string
	want            digest.Digest
}

func startNoisy(t *testing.T) noisyServer {
	archive, _ := noisyArchive()
	dir, cacheDir := repotest.Release{Version: "v1.8.0", Archives: []repotest.Archive{archive}}.Dir(t), t.TempDir()
	s := noisyServer{Running: servertest.Start(t, server.Config{Releases: []server.Release{servertest.OpenRelease(t, dir)}, CacheDir: cacheDir})}
	s.AwaitStatus("/readyz/registry", http.StatusOK)
	packs, err := filepath.Glob(filepath.Join(cacheDir, "*", "*.pack"))
	require.NoError(t, err)
	s.dir, s.archive, s.pack, s.requests = dir, filepath.Join(dir, archive.Path()), packs[0], map[string]blobRequest{}
	layer := servertest.GetJSON[api.Images](s.Running, "/api/v1/images").Images[0].Layers[0]
	for kind, blob := range map[string]digest.Digest{"zstd": layer.Blob.Digest, "plain": layer.Original.Digest} {
		path := "/v2/rancher/noisy/blobs/" + blob.String()
		whole := s.Get(path).Body
		require.Equal(t, blob, digest.FromString(whole))
		s.requests[kind] = blobRequest{path, "", blob}
		s.requests[kind+" range"] = blobRequest{path, "bytes=300001-3000000", digest.FromString(whole[300001:3000001])}
	}
	return s
}

// fetch returns the digest of a completed answer, or else what went wrong.
func (s noisyServer) fetch(t *testing.T, r blobRequest) (digest.Digest, error) {
	request, err := http.NewRequest(http.MethodGet, s.URL+r.path, nil)
	require.NoError(t, err)
	request.Header.Set("Range", r.byteRange)
	response, err := s.Client().Do(request)
	if err != nil {
		return "", err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if response.StatusCode >= http.StatusBadRequest {
		return "", fmt.Errorf("%s: %s", response.Status, body)
	}
	return digest.FromBytes(body), err
}

func (s noisyServer) requireRight(t *testing.T, r blobRequest) {
	t.Helper()
	got, err := s.fetch(t, r)
	require.NoError(t, err)
	require.Equal(t, r.want, got)
}

func TestDamageInTheCacheAfterAGoodReadIsRepaired(t *testing.T) {
	s := startNoisy(t)
	_, noise := noisyArchive()
	for _, request := range s.requests {
		s.requireRight(t, request)
		flipByte(t, s.pack, offsetIn(t, s.pack, noise[512<<10:][:32]))
		s.requireRight(t, request)
	}
	cache := servertest.GetJSON[api.Status](s.Running, "/api/v1/status").Cache
	assert.EqualValues(t, len(s.requests), cache.Repairs)
	assert.Contains(t, cache.LastDamage, "images.tar.zst: the cached index is damaged")
	metrics := s.Get("/metrics").Body
	assert.Contains(t, metrics, "\nupgrade_repo_damage_total{in=\"cache\"} 4\n")
	assert.Contains(t, metrics, "\nupgrade_repo_damage_total{in=\"source\"} 0\n")
}

func TestDamageInTheSourceIsNamedUntilItIsGone(t *testing.T) {
	_, noise := noisyArchive()
	for _, kind := range []string{"zstd", "zstd range", "plain", "plain range"} {
		t.Run(kind, func(t *testing.T) {
			s := startNoisy(t)
			request, offset := s.requests[kind], offsetIn(t, s.archive, noise[2<<20:][:32])
			flipByte(t, s.archive, offset)
			_, err := s.fetch(t, request)
			require.Error(t, err, "a wrong answer was completed")
			_, err = s.fetch(t, request)
			assert.Regexp(t, `^500 .*images.tar.zst is damaged: .*get a new copy`, err)

			status := servertest.GetJSON[api.Status](s.Running, "/api/v1/status")
			assert.Regexp(t, `images.tar.zst is damaged`, status.Archives[0].Damage)
			assert.Contains(t, status.Archives[0].Damage, status.Source.Name)
			assert.False(t, status.RegistryReady)
			assert.Zero(t, status.Cache.Repairs)
			metrics := s.Get("/metrics").Body
			assert.Contains(t, metrics, "\nupgrade_repo_damage_total{in=\"source\"} 1\n")
			assert.Contains(t, metrics, "\nupgrade_repo_damaged_archives 1\n")
			assert.Equal(t, http.StatusOK, s.Get("/v2/rancher/noisy/manifests/v1").Status)

			flipByte(t, s.archive, offset)
			s.requireRight(t, request)
			assert.Equal(t, http.StatusOK, s.Get("/readyz/registry").Status)
		})
	}
}

// dropSums makes a pack what the first release wrote, by giving the sums a key that nothing reads.
func dropSums(t *testing.T, pack string) {
	data, err := os.ReadFile(pack)
	require.NoError(t, err)
	trailer := data[len(data)-16:]
	index := data[len(data)-16-int(binary.LittleEndian.Uint32(trailer)) : len(data)-16]
	require.Contains(t, string(index), `"sums"`)
	copy(index, bytes.ReplaceAll(index, []byte(`"sums"`), []byte(`"gone"`)))
	binary.LittleEndian.PutUint32(trailer[4:], crc32.Checksum(index, crc32.MakeTable(crc32.Castagnoli)))
	require.NoError(t, os.WriteFile(pack, data, 0o644))
}

func TestAPackWithoutSumsIsCheckedAgainstTheDigests(t *testing.T) {
	s := startNoisy(t)
	_, noise := noisyArchive()
	dropSums(t, s.pack)
	restart := func() {
		s.Running = servertest.Start(t, server.Config{Releases: []server.Release{servertest.OpenRelease(t, s.dir)}, CacheDir: filepath.Dir(filepath.Dir(s.pack))})
	}
	restart()
	for _, request := range s.requests {
		s.requireRight(t, request)
	}
	require.Zero(t, servertest.GetJSON[api.Status](s.Running, "/api/v1/status").Cache.Repairs)
	offsetIn(t, s.pack, []byte(`"gone"`)) // The pack has not been built again.

	flipByte(t, s.archive, offsetIn(t, s.archive, noise[2<<20:][:32]))
	restart()
	_, err := s.fetch(t, s.requests["zstd range"])
	require.Error(t, err, "a wrong answer was completed")
	assert.Contains(t, s.Get(s.requests["zstd"].path).Body, "images.tar.zst is damaged")
}

// socket counts the bytes that it is given as a file, which is what net/http passes to sendfile.
type socket struct {
	*httptest.ResponseRecorder
	fromFiles int64
	// beforeSend, if set, is called before each such read.
	beforeSend func()
}

func (s *socket) ReadFrom(from io.Reader) (int64, error) {
	if s.beforeSend != nil {
		s.beforeSend()
	}
	n, err := s.Body.ReadFrom(from)
	if limited, ok := from.(*io.LimitedReader); ok {
		if _, isFile := limited.R.(*os.File); isFile {
			s.fromFiles += n
		}
	}
	return n, err
}

func TestALargeBlobGoesOutBySendfileAndIsCutIfItChangesOnTheWay(t *testing.T) {
	s := startNoisy(t)
	_, noise := noisyArchive()
	request := httptest.NewRequest(http.MethodGet, s.requests["zstd"].path, nil)
	whole := &socket{ResponseRecorder: httptest.NewRecorder()}
	s.Config.Handler.ServeHTTP(whole, request)
	require.Equal(t, s.requests["zstd"].want, digest.FromBytes(whole.Body.Bytes()))
	assert.GreaterOrEqual(t, whole.fromFiles, int64(whole.Body.Len()-8<<20))

	// The byte changes after its check, and before the kernel reads it.
	offset := offsetIn(t, s.pack, noise[512<<10:][:32])
	cut := &socket{ResponseRecorder: httptest.NewRecorder(), beforeSend: sync.OnceFunc(func() { flipByte(t, s.pack, offset) })}
	s.Config.Handler.ServeHTTP(cut, request)
	assert.Less(t, cut.Body.Len(), whole.Body.Len())
	s.requireRight(t, s.requests["zstd"])
}
