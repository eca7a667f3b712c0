//go:build bench

package bench

import (
	"bufio"
	"fmt"
	"math/rand/v2"
	"net"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"
	"golang.org/x/sys/unix"

	"github.com/harvester-upgrade-repo/upgrade-repo/internal/testkit/harness"
	"github.com/harvester-upgrade-repo/upgrade-repo/internal/testkit/target"
	"github.com/harvester-upgrade-repo/upgrade-repo/metadata"
	"github.com/harvester-upgrade-repo/upgrade-repo/repo"
	"github.com/harvester-upgrade-repo/upgrade-repo/repo/api"
)

// On loopback one download can be three times as fast as the next, so the rounds are many
// and short.
const (
	singleRounds   = 101
	parallelRounds = 7
	bytesPerRound  = 512 << 20
)

func TestServeLargeFile(t *testing.T) {
	release := minorPair(t).new
	archive := largestArchive(t, release)
	reread(t, release.ISO, archive)
	path := strings.TrimPrefix(archive, release.Tree)
	ours, nginx := harness.Serve(t, release.ISO, "--index", "lazy"), harness.Nginx(t, release.Tree)
	ourURL, nginxURL := ours.URL+repo.FilesPrefix+path, nginx.URL+path
	compareThroughput(t, target.LargeFileOneClient, ourURL, nginxURL, 1, 0.95)
	compareThroughput(t, "Large file, 8 clients", ourURL, nginxURL, 8, 0.95)
}

func TestServeLargeBlob(t *testing.T) {
	release := minorPair(t).new
	warm(t, release.ISO)
	ours := harness.Serve(t, release.ISO)
	var largest api.Layer
	var address string
	for _, image := range imagesOf(t, ours) {
		for _, layer := range image.Layers {
			if layer.Blob.Size > largest.Blob.Size {
				largest, address = layer, blobURL(ours, image, layer.Blob.Digest.String())
			}
		}
	}
	root := harness.OpenDir(t)
	harness.Run(t, "curl", "-fsS", "-o", filepath.Join(root, "blob"), address)
	reread(t, release.ISO, filepath.Join(root, "blob"))
	t.Logf("the blob has %.0f MiB", mib(largest.Blob.Size))
	compareThroughput(t, target.LargeBlobOneClient, address, harness.Nginx(t, root).URL+"/blob", 1, 0.9)
}

// reread drops files from the page cache and reads them back. Sendfile's speed depends on the
// size of the cached pages, which otherwise depends on the program that wrote each file.
func reread(t *testing.T, paths ...string) {
	harness.Run(t, "sync")
	for _, path := range paths {
		file, err := os.Open(path)
		require.NoError(t, err)
		require.NoError(t, unix.Fadvise(int(file.Fd()), 0, 0, unix.FADV_DONTNEED))
		require.NoError(t, file.Close())
	}
	warm(t, paths...)
}

// compareThroughput checks both the median round and the total against minRatio. Rounds tend to
// be either fast or slow, so one figure alone could mislead.
func compareThroughput(t *testing.T, measure, ourAddress, nginxAddress string, clients int, minRatio float64) {
	rounds := singleRounds
	if clients > 1 {
		rounds = parallelRounds
	}
	ours, nginx := &contender{address: ourAddress}, &contender{address: nginxAddress}
	for range rounds {
		for _, i := range rand.Perm(2) {
			[]*contender{ours, nginx}[i].round(t, clients)
		}
	}
	for _, figure := range []struct {
		name string
		rate func(*contender) float64
	}{{"median", (*contender).medianRate}, {"total", (*contender).totalRate}} {
		ratio := figure.rate(ours) / figure.rate(nginx)
		report(t, measure, fmt.Sprintf("%s %.0f MiB/s, %.2f of nginx's %.0f", figure.name, figure.rate(ours), ratio, figure.rate(nginx)),
			fmt.Sprintf("at least %.2f", minRatio), ratio >= minRatio)
	}
}

// contender collects the rounds of one server. Its rates are in MiB/s.
type contender struct {
	address  string
	rates    []float64
	received int64
	took     time.Duration
}

func (c *contender) round(t *testing.T, clients int) {
	var received int64
	took := timed(func() { received = downloadRound(t, c.address, clients) })
	c.rates, c.received, c.took = append(c.rates, mib(received)/took.Seconds()), c.received+received, c.took+took
}

func (c *contender) medianRate() float64 {
	return slices.Sorted(slices.Values(c.rates))[len(c.rates)/2]
}

func (c *contender) totalRate() float64 { return mib(c.received) / c.took.Seconds() }

// downloadRound has each client download address until it has its share of the round's bytes.
func downloadRound(t *testing.T, address string, clients int) int64 {
	var total atomic.Int64
	var group errgroup.Group
	for range clients {
		group.Go(func() error {
			for left := bytesPerRound / int64(clients); left > 0; {
				n, err := download(address)
				if err != nil {
					return err
				}
				left -= n
				total.Add(n)
			}
			return nil
		})
	}
	require.NoError(t, group.Wait())
	return total.Load()
}

// download makes the kernel discard the body without copying it. A client that copied it would
// be slower than either server, and the benchmark would measure the client.
func download(address string) (int64, error) {
	target, err := url.Parse(address)
	if err != nil {
		return 0, err
	}
	conn, err := net.Dial("tcp", target.Host)
	if err != nil {
		return 0, err
	}
	defer conn.Close()
	request := &http.Request{URL: target}
	if err := request.Write(conn); err != nil {
		return 0, err
	}
	buffered := bufio.NewReader(conn)
	response, err := http.ReadResponse(buffered, request) //nolint:bodyclose // closing conn ends it
	if err != nil {
		return 0, err
	}
	if response.StatusCode != http.StatusOK {
		return 0, fmt.Errorf("%s: %s", address, response.Status)
	}
	return response.ContentLength, dropBytes(conn.(*net.TCPConn), response.ContentLength-int64(buffered.Buffered()))
}

var discardBuffer = make([]byte, 8<<20)

func dropBytes(conn *net.TCPConn, left int64) error {
	raw, err := conn.SyscallConn()
	if err != nil {
		return err
	}
	err = raw.Read(func(fd uintptr) bool {
		for left > 0 {
			n, _, err := unix.Recvfrom(int(fd), discardBuffer, unix.MSG_TRUNC)
			if err == unix.EINTR {
				continue
			}
			if n <= 0 {
				return err != unix.EAGAIN
			}
			left -= int64(n)
		}
		return true
	})
	if err == nil && left > 0 {
		err = fmt.Errorf("the body is %d bytes short", left)
	}
	return err
}

func largestArchive(t *testing.T, release harness.Made) string {
	return slices.MaxFunc(archivesOf(t, release), func(a, b string) int { return int(fileSize(t, a)>>10 - fileSize(t, b)>>10) })
}

func fileSize(t *testing.T, path string) int64 {
	info, err := os.Stat(path)
	require.NoError(t, err)
	return info.Size()
}

func clientOf(t *testing.T, server *harness.Server) *repo.Client {
	client, err := repo.NewClient(server.URL, nil)
	require.NoError(t, err)
	return client
}

func imagesOf(t *testing.T, server *harness.Server) []api.Image {
	images, err := clientOf(t, server).Images(t.Context())
	require.NoError(t, err)
	require.Empty(t, images.Unavailable)
	return images.Images
}

func blobURL(server *harness.Server, image api.Image, digest string) string {
	repository, _ := metadata.SplitName(image.Name)
	return server.URL + "/v2/" + repository + "/blobs/" + digest
}
