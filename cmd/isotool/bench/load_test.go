//go:build bench

package bench

import (
	"context"
	"fmt"
	"hash/crc32"
	"io"
	"net"
	"net/http"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/opencontainers/go-digest"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/harvester-upgrade-repo/upgrade-repo/internal/testkit/harness"
	"github.com/harvester-upgrade-repo/upgrade-repo/preload/node"
	"github.com/harvester-upgrade-repo/upgrade-repo/repo"
)

const (
	loadingNodes       = 100
	slowConnections    = 1000
	slowClientInterval = time.Second
)

// TestLoad has 100 nodes each fetch every blob of a release, while 1,000 more connections
// are idle or very slow. It checks every answer.
func TestLoad(t *testing.T) {
	release := minorPair(t).new
	warm(t, release.ISO)
	server := harness.Serve(t, release.ISO)
	client := &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: loadingNodes * node.DefaultConcurrency}}
	blobs, size := knownBlobs(t, client, server)

	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	var background errgroup.Group
	archive := repo.FilesPrefix + strings.TrimPrefix(largestArchive(t, release), release.Tree)
	for i := range slowConnections {
		conn, err := net.Dial("tcp", server.Address)
		require.NoError(t, err)
		defer conn.Close()
		background.Go(func() error { return actAsSlowClient(ctx, conn.(*net.TCPConn), i, archive) })
	}
	var probes []float64
	background.Go(func() (err error) {
		probes, err = probeUntilDone(ctx, server.URL+"/readyz")
		return err
	})

	took := timed(func() {
		var nodes errgroup.Group
		for range loadingNodes {
			nodes.Go(func() error { return fetchAll(ctx, client, server, blobs) })
		}
		require.NoError(t, nodes.Wait())
	})
	peak := server.PeakMemory()
	stop()
	require.NoError(t, background.Wait())
	t.Logf("%d requests and %.0f GiB in %.0f s, none failed or wrong; the server's peak was %.0f MiB",
		loadingNodes*len(blobs), mib(size*loadingNodes)/1024, took.Seconds(), mib(peak))
	slowest := slices.Max(probes)
	report(t, "Slowest readiness probe under load", fmt.Sprintf("%.0f ms, of %d", slowest*1000, len(probes)), "under 1 s", slowest < 1)
}

// knownBlobs checks each blob against its digest once, and returns its CRC by URL. Hashing
// every copy would slow the clients so much that the server had little to do.
func knownBlobs(t *testing.T, client *http.Client, server *harness.Server) (crcs map[string]uint32, size int64) {
	crcs, seen := map[string]uint32{}, map[digest.Digest]bool{}
	for _, image := range imagesOf(t, server) {
		wanted := []digest.Digest{image.Manifest.Digest, image.Config.Digest}
		for _, layer := range image.Layers {
			if !seen[layer.DiffID] {
				seen[layer.DiffID], size = true, size+layer.Blob.Size
				wanted = append(wanted, layer.Blob.Digest)
			}
		}
		for _, blob := range wanted {
			address, verifier, crc := blobURL(server, image, blob.String()), blob.Verifier(), crc32.NewIEEE()
			require.NoError(t, fetchInto(client, address, io.MultiWriter(verifier, crc)))
			require.True(t, verifier.Verified())
			crcs[address] = crc.Sum32()
		}
	}
	return crcs, size
}

func fetchAll(ctx context.Context, client *http.Client, server *harness.Server, blobs map[string]uint32) error {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(node.DefaultConcurrency)
	for _, route := range []string{"release", "images"} {
		group.Go(func() error { return fetchInto(client, server.URL+"/api/v1/"+route, io.Discard) })
	}
	for address, want := range blobs {
		group.Go(func() error {
			crc := crc32.NewIEEE()
			if err := ctx.Err(); err != nil {
				return err
			}
			if err := fetchInto(client, address, crc); err != nil || crc.Sum32() == want {
				return err
			}
			return fmt.Errorf("%s: wrong bytes", address)
		})
	}
	return group.Wait()
}

func fetchInto(client *http.Client, address string, w io.Writer) error {
	response, err := client.Get(address)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return fmt.Errorf("%s: %s", address, response.Status)
	}
	_, err = io.CopyBuffer(w, response.Body, make([]byte, min(max(response.ContentLength, 1<<10), 256<<10)))
	return err
}

// actAsSlowClient holds a connection open in one of three ways: it stays silent, sends its header a
// byte at a time, or reads a large file slowly. The server may close the first two kinds.
func actAsSlowClient(ctx context.Context, conn *net.TCPConn, number int, path string) error {
	request := "GET " + path + " HTTP/1.1\r\nHost: bench\r\n"
	step := func() error { return nil }
	switch number % 3 {
	case 1:
		_, _ = io.WriteString(conn, request+"X-Slow: ")
		step = func() error {
			_, _ = conn.Write([]byte("x")) // The server is allowed to close this connection.
			return nil
		}
	case 2:
		if _, err := io.WriteString(conn, request+"\r\n"); err != nil {
			return err
		}
		step = func() error {
			_, err := io.ReadFull(conn, make([]byte, 4<<10))
			return err
		}
	}
	for ; ctx.Err() == nil; time.Sleep(slowClientInterval) {
		if err := step(); err != nil {
			return fmt.Errorf("a slow reader was cut off: %w", err)
		}
	}
	return nil
}

// probeUntilDone returns the seconds that each probe took. Like a kubelet's probes, each
// comes from another process and uses a new connection.
func probeUntilDone(ctx context.Context, address string) (seconds []float64, err error) {
	for ; ctx.Err() == nil; time.Sleep(200 * time.Millisecond) {
		output, err := exec.Command("curl", "-fsS", "-m", "30", "-o", "/dev/null", "-w", "%{time_total}", address).Output()
		if err != nil {
			return nil, fmt.Errorf("the readiness probe failed: %w", err)
		}
		took, err := strconv.ParseFloat(string(output), 64)
		if err != nil {
			return nil, err
		}
		seconds = append(seconds, took)
	}
	return seconds, nil
}
