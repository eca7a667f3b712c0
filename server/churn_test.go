package server_test

import (
	"bytes"
	"context"
	"flag"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"os"
	"path"
	"runtime"
	"runtime/debug"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/opencontainers/go-digest"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/harvester-upgrade-repo/upgrade-repo/metadata"
	"github.com/harvester-upgrade-repo/upgrade-repo/repo/api"
	"github.com/harvester-upgrade-repo/upgrade-repo/server"
	"github.com/harvester-upgrade-repo/upgrade-repo/server/internal/servertest"
)

var (
	churnSeed  = flag.Uint64("churn.seed", 1, "the seed of the changes that are made while clients pull")
	churnSteps = flag.Int("churn.steps", 40, "how many changes are made")
)

// churn changes a mirror's files at random while clients pull from it.
type churn struct {
	*mirror
	random *rand.Rand
	// contents has the forms that each source may take. The first is the one at the start and the end.
	contents map[string][][]byte
	sources  []string
	// truth has the right answer for each path that any of those forms serves, and paths its keys.
	truth map[string][]byte
	paths []string
	// lasting are the paths that are served at the start and at the end.
	lasting []string

	completed, failed atomic.Int64
}

func startChurn(t *testing.T) *churn {
	c := &churn{random: rand.New(rand.NewPCG(*churnSeed, 0)), truth: map[string][]byte{}}
	c.mirror = startMirror(t, func(m *mirror, config *server.Config) {
		config.IndexWait = 100 * time.Millisecond
		c.contents = map[string][][]byte{
			m.iso("a"): {isoOf(t, "v1.8.0"), isoOf(t, "v1.7.9")},
			m.iso("b"): {isoOf(t, "v1.8.1"), isoOf(t, "v1.8.2")},
			// The first layer is long enough to go out by sendfile.
			m.extra("app.tar.zst"): {appArchive(1, 9<<20), appArchive(2, 600<<10)},
		}
		c.sources = []string{m.iso("a"), m.iso("b"), m.extra("app.tar.zst")}
	})
	for _, form := range []int{1, 0} {
		c.settle(form)
		known := len(c.paths)
		for _, image := range servertest.GetJSON[api.Images](c.Running, "/api/v1/images").Images {
			c.learn(image)
		}
		c.lasting = c.paths[known:]
	}
	return c
}

func (c *churn) learn(image api.Image) {
	name, _ := metadata.SplitName(image.Name)
	repository := "/v2/" + name
	paths := []string{repository + "/manifests/" + image.Manifest.Digest.String()}
	for _, layer := range image.Layers {
		paths = append(paths, repository+"/blobs/"+layer.Blob.Digest.String(), repository+"/blobs/"+layer.Original.Digest.String())
	}
	for _, location := range paths {
		body := []byte(c.Get(location).Body)
		require.Equal(c.t, path.Base(location), digest.FromBytes(body).String())
		c.truth[location], c.paths = body, append(c.paths, location)
	}
}

// settle gives every source one of its forms, and waits until exactly that is served.
func (c *churn) settle(form int) {
	for _, source := range c.sources {
		if now, _ := os.ReadFile(source); !bytes.Equal(now, c.contents[source][form]) {
			c.replace(source, c.contents[source][form])
		}
	}
	c.awaitVersions([][]string{{"v1.8.1", "v1.8.0"}, {"v1.8.2", "v1.7.9"}}[form]...)
	c.await("everything to be served", func() bool {
		status := c.status()
		app := status.Archives[len(status.Archives)-1]
		return status.RegistryReady && len(status.Warnings) == 0 && app.Size == int64(len(c.contents[c.sources[2]][form]))
	})
}

func pick[T any](random *rand.Rand, from []T) T { return from[random.IntN(len(from))] }

// change makes one change. Its errors are ignored, since the file may be gone already.
func (c *churn) change() {
	source := pick(c.random, c.sources)
	content, action, share, which := pick(c.random, c.contents[source]), c.random.IntN(10), c.random.Float64(), c.random.Int()
	switch action {
	case 0, 1:
		c.replace(source, content)
	case 2:
		c.write(source, content)
	case 3:
		_ = os.Truncate(source, int64(share*float64(len(content))))
	case 4:
		_ = os.Remove(source)
	case 5:
		_ = os.Chtimes(source, time.Time{}, time.Now())
	default:
		if packs := c.packs(); len(packs) > 0 {
			rot(packs[which%len(packs)], share)
		}
	}
}

// rot changes a byte in each 4 KiB of a file from share of its length on, and keeps the file's date.
func rot(path string, share float64) {
	file, err := os.OpenFile(path, os.O_RDWR, 0)
	if err != nil {
		return
	}
	defer file.Close()
	if info, err := file.Stat(); err == nil {
		for at := int64(share * float64(info.Size())); at < info.Size(); at += 4 << 10 {
			_, _ = file.WriteAt([]byte{0x5a}, at)
		}
		_ = os.Chtimes(path, time.Time{}, info.ModTime())
	}
}

// pull asks for a blob from offset on, and reports whether the answer was completed. It must then be right.
func (c *churn) pull(location string, offset int) bool {
	request, _ := http.NewRequest(http.MethodGet, c.URL+location, nil)
	if offset > 0 {
		request.Header.Set("Range", fmt.Sprintf("bytes=%d-", offset))
	}
	response, err := c.Client().Do(request)
	if err != nil {
		return false
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if err != nil || response.StatusCode >= http.StatusBadRequest {
		return false
	}
	return assert.True(c.t, bytes.Equal(c.truth[location][offset:], body), "%s from %d was completed and is wrong", location, offset)
}

func (c *churn) keepPulling(ctx context.Context, random *rand.Rand) {
	for ctx.Err() == nil {
		location := pick(random, c.paths)
		if c.pull(location, random.IntN(2)*random.IntN(len(c.truth[location]))) {
			c.completed.Add(1)
		} else {
			c.failed.Add(1)
		}
		time.Sleep(5 * time.Millisecond)
	}
}

// usage counts the goroutines, the open files, which only Linux tells, and the packs.
func (c *churn) usage() []int {
	c.Client().CloseIdleConnections()
	files, _ := os.ReadDir("/proc/self/fd")
	return []int{runtime.NumGoroutine(), len(files), len(c.packs())}
}

// restingUsage is the lowest usage over many scans, by which time what was withdrawn is closed.
func (c *churn) restingUsage() []int {
	lowest := c.usage()
	for range 30 {
		time.Sleep(fastPoll)
		for i, count := range c.usage() {
			lowest[i] = min(lowest[i], count)
		}
	}
	return lowest
}

func TestNoAnswerIsWrongAndNothingLeaksWhileSourcesAndCacheChange(t *testing.T) {
	c := startChurn(t)
	before := c.restingUsage()

	ctx, stop := context.WithCancel(t.Context())
	var clients sync.WaitGroup
	defer clients.Wait()
	defer stop()
	for i := range uint64(20) {
		clients.Go(func() { c.keepPulling(ctx, rand.New(rand.NewPCG(*churnSeed, i+1))) })
	}
	for range *churnSteps {
		c.change()
		// The pace is counted in answers, so that a slow machine sees as many between two changes.
		next := c.completed.Load() + c.failed.Load() + c.random.Int64N(200)
		c.await("the clients to go on", func() bool { return c.completed.Load()+c.failed.Load() >= next })
	}
	c.settle(0)
	stop()
	clients.Wait()

	// A collection closes the files that have leaked, so one more round is made without any.
	defer debug.SetGCPercent(debug.SetGCPercent(-1))
	c.settle(1)
	c.settle(0)
	for _, location := range c.lasting {
		c.await(location+" to heal", func() bool { return c.pull(location, 0) })
	}
	repairs := c.status().Cache.Repairs
	t.Logf("seed %d: %d answers completed, %d refused or cut, %d repairs", *churnSeed, c.completed.Load(), c.failed.Load(), repairs)
	assert.Positive(t, c.completed.Load())
	assert.Positive(t, repairs)

	assert.EventuallyWithT(t, func(t *assert.CollectT) {
		after := c.usage()
		after[0]-- // That goroutine runs this function.
		for i, what := range []string{"goroutines", "open files", "packs"} {
			assert.LessOrEqual(t, after[i], before[i], what)
		}
	}, time.Minute, fastPoll)
}
