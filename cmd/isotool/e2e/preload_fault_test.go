//go:build integration

package e2e

import (
	"bytes"
	"math"
	"net/http"
	"os"
	"path"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/harvester-upgrade-repo/upgrade-repo/internal/testkit"
	"github.com/harvester-upgrade-repo/upgrade-repo/internal/testkit/harness"
	"github.com/harvester-upgrade-repo/upgrade-repo/repo/api"
	"github.com/harvester-upgrade-repo/upgrade-repo/repo/repotest"
)

// traffic counts what passes between a preload and its repo.
type traffic struct{ requests, bytes atomic.Int64 }

// closeAt returns a trigger that counts, and fires once either limit is passed.
func (c *traffic) closeAt(requests, size int64) trigger {
	return func(chunk []byte, fromClient bool) bool {
		if fromClient {
			return c.requests.Add(int64(bytes.Count(chunk, []byte("GET /")))) > requests
		}
		return c.bytes.Add(int64(len(chunk))) > size
	}
}

func TestPreloadSurvivesKills(t *testing.T) {
	const never = math.MaxInt64
	release := bulkyRelease()
	rke2, tree := release.Archives[2], release.Tree()
	serve := []string{release.Dir(t), "--listen", testkit.FreeAddress(t), "--cache-dir", harness.OpenDir(t)}
	harness.EachContainerd(t, func(t *testing.T, c *harness.Containerd) {
		random, server := seededRandom(t), harness.Serve(t, serve...)
		server.AwaitOK(t, "/readyz/registry")
		n := testNode{c, t, server.URL}
		behindGate := func(trigger trigger) (testNode, *gate) {
			gate := startGate(t, "tcp", "127.0.0.1:0", server.Address, trigger)
			return testNode{c, t, "http://" + gate.address}, gate
		}
		var whole traffic
		undisturbed, _ := behindGate(whole.closeAt(never, never))
		undisturbed.preload("--host-root", t.TempDir(), "--pin")

		for _, victim := range []string{"agent", "containerd", "server"} {
			// Points by bytes fall inside the large layers. Points by requests also reach the
			// manifests, the names and the check that follows the placing of the archives.
			var points [][2]int64
			for _, size := range killPoints(random, 2, 0, whole.bytes.Load()*95/100) {
				points = append(points, [2]int64{never, size})
			}
			for _, requests := range killPoints(random, 2, 0, whole.requests.Load()) {
				points = append(points, [2]int64{requests, never})
			}
			for _, point := range points {
				n.removeEverything()
				root := t.TempDir()
				staged := filepath.Join(root, rke2Dir, path.Base(rke2.Path()))
				var seen traffic
				gated, gate := behindGate(seen.closeAt(point[0], point[1]))
				agent := harness.Start(t, gated.command("preload", "--host-root", root, "--pin"))
				gate.await(t, agent)
				t.Logf("killing the %s after %d of %d requests and %d of %d bytes", victim,
					seen.requests.Load(), whole.requests.Load(), seen.bytes.Load(), whole.bytes.Load())
				switch victim {
				case "agent":
					killAtWork(t, agent)
				case "containerd":
					killAtWork(t, n.Process)
					n.Restart(t)
				case "server":
					killAtWork(t, server.Process)
					server = harness.Serve(t, serve...)
					server.AwaitOK(t, "/readyz/registry")
				}
				gate.open()
				agent.Wait(t)
				if data, err := os.ReadFile(staged); err == nil {
					require.Len(t, data, len(tree[rke2.Path()]), "RKE2 must never see a part of an archive")
				}

				n.preload("--host-root", root, "--pin")
				n.requireClean()
				data, err := os.ReadFile(staged)
				require.NoError(t, err, victim)
				require.True(t, bytes.Equal(tree[rke2.Path()], data), victim)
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

func TestPreloadSaysWhyAnArchiveDidNotArrive(t *testing.T) {
	n := testNode{harness.StartContainerdAt(t, harness.Containerd2, harness.OpenDir(t)), t, harness.Serve(t, bulkyRelease().Dir(t)).URL}
	host := mountTmpfs(t, "size=8m")
	onDownload := func(fault http.HandlerFunc) testNode {
		return n.behind(func(w http.ResponseWriter, r *http.Request, repo http.Handler) {
			if isTail := r.Header.Get("Range") != ""; strings.HasSuffix(r.URL.Path, ".zst") && !isTail {
				fault(w, r)
			}
			repo.ServeHTTP(w, r)
		})
	}
	_, message := nodeRun[api.PreloadResult](onDownload(func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) }),
		1, "preload", "--host-root", host, "--stall-timeout", "3s")
	assert.Regexp(t, `isotool: .*no progress for 3s.*closed the connection`, message)

	_, message = nodeRun[api.PreloadResult](onDownload(func(http.ResponseWriter, *http.Request) {
		assert.NoError(t, os.WriteFile(filepath.Join(host, "filler"), make([]byte, 6<<20), 0o644))
	}), 1, "preload", "--host-root", host)
	assert.Regexp(t, "no space left on device.*has room, then run it again", message)
}

func TestPreloadOnADiskThatIsTooSmallOrFillsUp(t *testing.T) {
	disk := mountTmpfs(t, "size=20m")
	n := testNode{harness.StartContainerdAt(t, harness.Containerd2, disk), t, harness.Serve(t, bulkyRelease().Dir(t)).URL}
	report := filepath.Join(t.TempDir(), "report")
	for _, args := range [][]string{{"--threshold", "50"}, {"--threshold", "50", "--dry-run"}, {"--reserve", "10MiB"}, {"--unpack"}} {
		_, message := nodeRun[api.PreloadResult](n, 3, "preload", append(args, "--report", report)...)
		assert.Regexp(t, "free .* MiB on the file system of "+disk, message)
		assert.Positive(t, readReport(t, report).Disk.ToFree)
	}
	result, message := nodeRun[api.PreloadResult](n, 3, "preload", "--host-root", mountTmpfs(t, "size=1m"))
	archives := bulkyRelease().Archives
	assert.EqualValues(t, len(archives[2].Bytes())+len(archives[3].Bytes()), result.Disk.Staged, "both archives go to that disk")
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
