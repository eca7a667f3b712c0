//go:build integration

package e2e

import (
	"math/rand/v2"
	"net/http"
	"os"
	"path"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/harvester-upgrade-repo/upgrade-repo/internal/testkit"
	"github.com/harvester-upgrade-repo/upgrade-repo/internal/testkit/harness"
	"github.com/harvester-upgrade-repo/upgrade-repo/repo/api"
	"github.com/harvester-upgrade-repo/upgrade-repo/repo/repotest"
)

const killRounds = 4

// killPoints spreads pauses over the length of an undisturbed run. Any timing is a valid case.
func killPoints(t *testing.T, run func()) []time.Duration {
	start := time.Now()
	run()
	took := time.Since(start)
	points := make([]time.Duration, killRounds)
	for i := range points {
		points[i] = (took*time.Duration(i) + rand.N(took)) / killRounds
	}
	t.Logf("killing after %v of %v", points, took)
	return points
}

func TestPreloadSurvivesKills(t *testing.T) {
	release := bulkyRelease()
	rke2, tree := release.Archives[2], release.Tree()
	serve := []string{release.Dir(t), "--listen", testkit.FreeAddress(t), "--cache-dir", harness.OpenDir(t)}
	harness.EachContainerd(t, func(t *testing.T, c *harness.Containerd) {
		server := harness.Serve(t, serve...)
		server.AwaitOK(t, "/readyz/registry")
		n := testNode{c, t, server.URL}
		points := killPoints(t, func() { n.preload("--host-root", t.TempDir(), "--pin") })
		for victim, kill := range map[string]func(agent *harness.Process){
			"agent":      func(agent *harness.Process) { agent.Kill() },
			"containerd": func(*harness.Process) { n.Restart(t) },
			"server": func(*harness.Process) {
				server.Kill()
				server = harness.Serve(t, serve...)
			},
		} {
			for _, point := range points {
				n.removeEverything()
				root := t.TempDir()
				staged := filepath.Join(root, rke2Dir, path.Base(rke2.Path()))
				agent := harness.Start(t, n.command("preload", "--host-root", root, "--pin"))
				time.Sleep(point)
				kill(agent)
				agent.Wait(t)
				if data, err := os.ReadFile(staged); err == nil {
					require.Len(t, data, len(tree[rke2.Path()]), "RKE2 must never see a part of an archive")
				}

				n.preload("--host-root", root, "--pin")
				n.requireClean()
				data, err := os.ReadFile(staged)
				require.NoError(t, err, victim)
				require.True(t, string(tree[rke2.Path()]) == string(data), victim)
			}
		}
	})
}

func TestPreloadNeverCommitsACorruptedBlob(t *testing.T) {
	release := bulkyRelease()
	onEachContainerd(t, release, func(t *testing.T, n testNode) {
		corrupting := func(route string) testNode {
			return n.behind(func(w http.ResponseWriter, r *http.Request, repo http.Handler) {
				relay(w, r, repo, func(body []byte) []byte {
					if strings.Contains(r.URL.Path, route) && len(body) > 1<<20 {
						body[len(body)/2] ^= 1
					}
					return body
				})
			})
		}
		_, message := nodeRun[api.PreloadResult](corrupting("/blobs/"), 1, "preload")
		assert.Regexp(t, `rancher/bulky:v\d: sha256:\w+ arrived damaged`, message)
		for _, size := range n.blobs() {
			assert.Less(t, size, int64(1<<20))
		}
		assert.NotContains(t, n.ctr("content", "active"), "sha256:", "no damaged part waits to be resumed")
		audit, _ := nodeRun[api.AuditResult](n, 3, "audit")
		assert.Len(t, audit.Faults, 4, "the other images are loaded")

		root := t.TempDir()
		_, message = nodeRun[api.PreloadResult](corrupting("rke2-images"), 1, "preload", "--host-root", root)
		assert.Contains(t, message, release.Archives[2].Path())
		assert.NoFileExists(t, filepath.Join(root, rke2Dir, path.Base(release.Archives[2].Path())))

		n.preload("--host-root", root)
		n.requireClean()
	})
}

func TestPreloadWaitsOutA503AndResumesCutTransfers(t *testing.T) {
	onEachContainerd(t, bulkyRelease(), func(t *testing.T, n testNode) {
		var seen sync.Map
		result := n.behind(func(w http.ResponseWriter, r *http.Request, repo http.Handler) {
			if _, again := seen.LoadOrStore(r.URL.Path, true); !again && (strings.Contains(r.URL.Path, "bulky") || strings.Contains(r.URL.Path, "/api/")) {
				http.Error(w, "still indexing", http.StatusServiceUnavailable)
				return
			}
			relay(w, r, repo, func(body []byte) []byte { return body[:min(len(body), 2<<20)] })
		}).preload()
		assert.Equal(t, result.BytesToFetch, result.BytesFetched, "no byte travels twice")
		n.requireClean()
	})
}

func TestPreloadFailsOnLackOfProgressAndTheNextRunResumes(t *testing.T) {
	onEachContainerd(t, bulkyRelease(), func(t *testing.T, n testNode) {
		const delivered = 2 << 20
		whole := n.preload("--dry-run").BytesToFetch
		stalling := n.behind(func(w http.ResponseWriter, r *http.Request, repo http.Handler) {
			var stalled bool
			relay(w, r, repo, func(body []byte) []byte {
				stalled = len(body) > delivered
				return body[:min(len(body), delivered)]
			})
			if stalled {
				assert.NoError(t, http.NewResponseController(w).Flush())
				<-r.Context().Done()
			}
		})
		first, message := nodeRun[api.PreloadResult](stalling, 1, "preload", "--stall-timeout", "3s")
		assert.Contains(t, message, "no progress for 3s")
		rest := n.preload()
		assert.Less(t, rest.BytesFetched, whole-first.BytesFetched/2)
		n.requireClean()
	})
}

func smallDisk(t *testing.T, size string) string {
	dir := harness.OpenDir(t)
	require.NoError(t, syscall.Mount("tmpfs", dir, "tmpfs", 0, "size="+size))
	t.Cleanup(func() { assert.NoError(t, syscall.Unmount(dir, syscall.MNT_DETACH)) })
	return dir
}

func TestPreloadOnADiskThatIsTooSmallOrFillsUp(t *testing.T) {
	disk := smallDisk(t, "20m")
	n := testNode{harness.StartContainerdAt(t, harness.Containerd2, disk), t, harness.Serve(t, bulkyRelease().Dir(t)).URL}
	report := filepath.Join(t.TempDir(), "report")
	for _, args := range [][]string{{"--threshold", "50"}, {"--threshold", "50", "--dry-run"}, {"--reserve", "10MiB"}, {"--unpack"}} {
		_, message := nodeRun[api.PreloadResult](n, 3, "preload", append(args, "--report", report)...)
		assert.Regexp(t, "free .* MiB on the file system of "+disk, message)
		assert.Positive(t, readReport(t, report).Disk.ToFree)
	}
	_, message := nodeRun[api.PreloadResult](n, 3, "preload", "--host-root", smallDisk(t, "1m"))
	assert.Contains(t, message, "on the file system of /"+rke2Dir)
	assert.Empty(t, n.blobs())

	var filled atomic.Bool
	filler := filepath.Join(disk, "filler")
	_, message = nodeRun[api.PreloadResult](n.behind(func(w http.ResponseWriter, r *http.Request, repo http.Handler) {
		if strings.Contains(r.URL.Path, "/blobs/") && !filled.Swap(true) {
			assert.NoError(t, os.WriteFile(filler, repotest.Noise(1, 12<<20), 0o644))
		}
		repo.ServeHTTP(w, r)
	}), 1, "preload", "--concurrency", "1")
	assert.Contains(t, message, "no space left on device")
	require.NoError(t, os.Remove(filler))
	n.preload()
	n.requireClean()
}
