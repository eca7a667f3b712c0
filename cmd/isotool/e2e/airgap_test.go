//go:build integration

package e2e

import (
	"bytes"
	"crypto/sha512"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/opencontainers/go-digest"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/harvester-upgrade-repo/upgrade-repo/internal/testkit/harness"
	"github.com/harvester-upgrade-repo/upgrade-repo/repo/repotest"
)

// incompressibleRelease has an archive in each form, and a layer that takes a while to copy.
func incompressibleRelease() repotest.Release {
	_, release := repotest.Sample()
	for i, form := range []repotest.Form{repotest.FormOCI, repotest.FormLegacy, repotest.FormContainerd, repotest.FormCrane} {
		release.Archives[i].Form = form
	}
	image := &release.Archives[0].Images[0]
	image.Layers = append(image.Layers, repotest.Tar(repotest.File{Path: "bulk", Data: repotest.Noise(7, 24<<20)}))
	return release
}

// gatedISO serves an ISO, and holds each transfer back once it reaches the offset in gate.
type gatedISO struct {
	url        string
	image      []byte
	gate, sent atomic.Int64
	// waiting counts the transfers that are held back.
	waiting atomic.Int64
}

func serveGated(t *testing.T, iso string) *gatedISO {
	g := &gatedISO{}
	var err error
	g.image, err = os.ReadFile(iso)
	require.NoError(t, err)
	g.gate.Store(int64(len(g.image)))
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		http.ServeContent(w, r, "a.iso", time.Unix(1, 0), io.NewSectionReader(gatedReader{g, w, r}, 0, int64(len(g.image))))
	}))
	t.Cleanup(server.Close)
	g.url = server.URL + "/a.iso"
	return g
}

type gatedReader struct {
	*gatedISO
	w http.ResponseWriter
	r *http.Request
}

func (g gatedReader) ReadAt(p []byte, off int64) (int, error) {
	gate := g.gate.Load()
	if off <= gate && gate < off+int64(len(p)) {
		_ = http.NewResponseController(g.w).Flush()
		g.waiting.Add(1)
		<-g.r.Context().Done()
		g.waiting.Add(-1)
		return 0, io.ErrClosedPipe
	}
	g.sent.Add(int64(len(p)))
	return bytes.NewReader(g.image).ReadAt(p, off)
}

func sizeMatching(pattern string) (size int64) {
	names, _ := filepath.Glob(pattern)
	for _, name := range names {
		if info, err := os.Stat(name); err == nil {
			size += info.Size()
		}
	}
	return size
}

func requireOnlyFile(t *testing.T, name string, want []byte) {
	t.Helper()
	got, err := os.ReadFile(name)
	require.NoError(t, err)
	require.True(t, bytes.Equal(want, got))
	entries, err := os.ReadDir(filepath.Dir(name))
	require.NoError(t, err)
	require.Len(t, entries, 1)
}

func TestFetchKilledAt40And80Percent(t *testing.T) {
	origin, file := serveGated(t, incompressibleRelease().ISO(t)), filepath.Join(t.TempDir(), "a.iso")
	size := int64(len(origin.image))
	args := []string{"fetch", origin.url, file, "--sha512", fmt.Sprintf("%x", sha512.Sum512(origin.image))}
	for _, cut := range []int64{size * 4 / 10, size * 8 / 10} {
		origin.gate.Store(cut)
		fetch := harness.Start(t, exec.Command(harness.Isotool, args...))
		fetch.Await(t, "it reached the cut", func() bool { return sizeMatching(file+".partial") > cut-100<<10 })
		fetch.Kill()
		require.NoFileExists(t, file)
	}
	origin.gate.Store(size)
	harness.Run(t, harness.Isotool, args...)
	requireOnlyFile(t, file, origin.image)
	ratio := float64(origin.sent.Load()) / float64(size)
	t.Logf("transferred %.4f times the ISO", ratio)
	assert.Less(t, ratio, 1.05)
}

// Each run is killed while it waits for a byte of the ISO that it needs. The points leave out the
// ISO's two ends, which hold directories and padding that an export does not read.
func TestFetchAndExportSurviveKillAtAnyMoment(t *testing.T) {
	origin := serveGated(t, incompressibleRelease().ISO(t))
	size := int64(len(origin.image))
	for name, args := range map[string][]string{"fetch": {"fetch", origin.url}, "export": {"export", origin.url, "--cache-dir", t.TempDir()}} {
		t.Run(name, func(t *testing.T) {
			file := filepath.Join(t.TempDir(), "out")
			args := append(args, file)
			harness.Run(t, harness.Isotool, args...)
			want, err := os.ReadFile(file)
			require.NoError(t, err)
			require.NoError(t, os.Remove(file))

			defer origin.gate.Store(size)
			for _, point := range killPoints(seededRandom(t), 8, size/10, size*9/10) {
				require.Eventually(t, func() bool { return origin.waiting.Load() == 0 }, harness.Patience, time.Millisecond)
				origin.gate.Store(point)
				process := harness.Start(t, exec.Command(harness.Isotool, args...))
				process.Await(t, "it reached the kill point", func() bool { return origin.waiting.Load() > 0 })
				killAtWork(t, process)
				require.NoFileExists(t, file, "killed at byte %d", point)
			}
			origin.gate.Store(size)
			harness.Run(t, harness.Isotool, args...)
			requireOnlyFile(t, file, want)
		})
	}
}

func TestExportKilledHalfWayLeavesNoArchive(t *testing.T) {
	origin, file := serveGated(t, incompressibleRelease().ISO(t)), filepath.Join(t.TempDir(), "out.tar")
	args := []string{"export", origin.url, file, "--cache-dir", t.TempDir()}
	harness.Run(t, harness.Isotool, args...)
	want, err := os.ReadFile(file)
	require.NoError(t, err)
	require.NoError(t, os.Remove(file))

	origin.gate.Store(int64(len(origin.image) / 2))
	export := harness.Start(t, exec.Command(harness.Isotool, args...))
	export.Await(t, "it was half way", func() bool { return origin.waiting.Load() > 0 && sizeMatching(file+".partial-*") > 0 })
	export.Kill()
	require.NoFileExists(t, file)

	origin.gate.Store(int64(len(origin.image)))
	harness.Run(t, harness.Isotool, args...)
	requireOnlyFile(t, file, want)
}

func TestFullDiskIsRefusedBeforeAnythingIsWritten(t *testing.T) {
	iso, small := incompressibleRelease().ISO(t), mountTmpfs(t, "size=4m")
	for _, args := range [][]string{
		{"fetch", serveGated(t, iso).url, small},
		{"extract", iso, small},
		{"export", iso, filepath.Join(small, "out.tar.zst"), "--cache-dir", t.TempDir()},
	} {
		process := harness.Start(t, exec.Command(harness.Isotool, args...))
		assert.Equal(t, 1, process.Wait(t))
		assert.Regexp(t, `not enough free space: has 4.0 MiB, needs 2\d MiB`, process.Output())
		entries, err := os.ReadDir(small)
		require.NoError(t, err)
		assert.Empty(t, entries)
	}
}

func TestSkopeoReadsAnExportBothWays(t *testing.T) {
	release := incompressibleRelease()
	dir, cache := release.Dir(t), t.TempDir()
	for _, name := range []string{"out.tar", "out.tar.zst"} {
		archive := filepath.Join(t.TempDir(), name)
		harness.Run(t, harness.Isotool, "export", dir, archive, "--cache-dir", cache)
		for _, saved := range release.Archives {
			image := saved.Images[0]
			for _, transport := range []string{"docker-archive", "oci-archive"} {
				out := t.TempDir()
				harness.Run(t, "skopeo", "--insecure-policy", "copy", "-q", transport+":"+archive+":"+image.Name, "dir:"+out)
				config, err := os.ReadFile(filepath.Join(out, image.ID().Encoded()))
				require.NoError(t, err, "%s %s", transport, image.Name)
				assert.Equal(t, image.ID(), digest.FromBytes(config))
			}
		}
	}
}

func TestCtrImportsAnExportFromAPipe(t *testing.T) {
	release := bulkyRelease()
	archive := harness.Run(t, harness.Isotool, "export", release.Dir(t), "-", "--cache-dir", t.TempDir())
	harness.EachContainerd(t, func(t *testing.T, c *harness.Containerd) {
		load := c.Ctr("images", "import", "--platform", "linux/amd64", "-")
		load.Stdin = strings.NewReader(archive)
		harness.Output(t, load)
		for _, image := range release.Images() {
			requireUnpacked(t, c, image)
		}
	})
}

func requireUnpacked(t *testing.T, c *harness.Containerd, want repotest.Image) {
	t.Helper()
	image, err := c.Client.GetImage(t.Context(), want.Name)
	require.NoError(t, err)
	config, err := image.Config(t.Context())
	require.NoError(t, err)
	assert.Equal(t, want.ID(), config.Digest)
	unpacked, err := image.IsUnpacked(t.Context(), "overlayfs")
	require.NoError(t, err)
	assert.True(t, unpacked, want.Name)
}

func TestFetchFromOurOwnServerOfAPaddedISO(t *testing.T) {
	image, err := os.ReadFile(repotest.SampleISO())
	require.NoError(t, err)
	padded := harness.WriteFile(t, filepath.Join(t.TempDir(), "disk.img"), string(image)+strings.Repeat("\x00", 1<<20))
	server := harness.Serve(t, padded, "--sha512", fmt.Sprintf("%x", sha512.Sum512(image)))
	server.AwaitOK(t, "/readyz")
	file := filepath.Join(t.TempDir(), "a.iso")
	assert.Contains(t, harness.Run(t, harness.Isotool, "fetch", server.URL+"/version.yaml", file), "The checksum matches")
	requireOnlyFile(t, file, image)
}
