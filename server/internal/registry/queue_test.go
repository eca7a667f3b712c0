package registry_test

import (
	"bytes"
	"context"
	"net/http"
	"net/http/httptest"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/harvester-upgrade-repo/upgrade-repo/metadata"
	"github.com/harvester-upgrade-repo/upgrade-repo/repo/repotest"
	"github.com/harvester-upgrade-repo/upgrade-repo/server"
	"github.com/harvester-upgrade-repo/upgrade-repo/server/internal/servertest"
)

// pacedClient takes each write after a pause, and none before it is resumed.
type pacedClient struct {
	*httptest.ResponseRecorder
	resumed <-chan struct{}
	pause   time.Duration
}

func (c pacedClient) Write(p []byte) (int, error) {
	<-c.resumed
	time.Sleep(c.pause)
	return c.ResponseRecorder.Write(p)
}

func TestAClientThatHasGoneLeavesTheQueueForPlainLayers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := servertest.New(t, server.Config{})
		image, err := s.Catalog().Image(t.Context(), servertest.NewSample.Images()[0].Name)
		require.NoError(t, err)
		repository, _ := metadata.SplitName(image.Name)
		resumed := make(chan struct{})
		defer synctest.Wait()
		defer close(resumed)
		get := func(ctx context.Context) <-chan struct{} {
			ended := make(chan struct{})
			go func() {
				defer close(ended)
				defer func() { _ = recover() }() // A cut answer ends in http.ErrAbortHandler.
				path := "/v2/" + repository + "/blobs/" + image.Layers[0].Original.Digest.String()
				s.ServeHTTP(pacedClient{httptest.NewRecorder(), resumed, 0}, httptest.NewRequestWithContext(ctx, http.MethodGet, path, nil))
			}()
			synctest.Wait()
			return ended
		}
		hasEnded := func(ended <-chan struct{}) bool {
			select {
			case <-ended:
				return true
			default:
				return false
			}
		}
		const moreThanFitInMemory = 64
		for range moreThanFitInMemory {
			get(t.Context())
		}

		ctx, disconnect := context.WithCancel(t.Context())
		queued := get(ctx)
		require.False(t, hasEnded(queued))
		disconnect()
		synctest.Wait()
		assert.True(t, hasEnded(queued))
	})
}

// The clock in this test is synctest's, so a loaded machine does not change its times.
func TestReadersOfPlainLayersThatDoNotKeepUpHoldUpNobody(t *testing.T) {
	layer := repotest.NewLayer(1, 400<<10)
	image := repotest.Image{Name: "docker.io/rancher/wide:v1", Layers: []repotest.Layer{layer}}
	dir := repotest.Release{Version: "v1.8.0", Archives: []repotest.Archive{{Name: "images", Images: []repotest.Image{image}}}}.Dir(t)
	for name, pause := range map[string]time.Duration{"stalled": 0, "trickling": time.Minute, "slow": 900 * time.Millisecond} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				s := servertest.New(t, server.Config{Releases: []server.Release{servertest.OpenRelease(t, dir)}})
				require.NoError(t, s.Catalog().Wait(t.Context()))
				get := func(ctx context.Context, client http.ResponseWriter) {
					s.ServeHTTP(client, httptest.NewRequestWithContext(ctx, http.MethodGet, "/v2/rancher/wide/blobs/"+layer.DiffID().String(), nil))
				}
				resumed := make(chan struct{})
				resume := sync.OnceFunc(func() { close(resumed) })
				if pause > 0 {
					resume()
				}
				var readers sync.WaitGroup
				defer readers.Wait()
				defer resume()
				const moreThanFitInMemory = 130
				for range moreThanFitInMemory {
					readers.Go(func() {
						client := pacedClient{httptest.NewRecorder(), resumed, pause}
						get(t.Context(), client)
						assert.True(t, bytes.Equal(layer, client.Body.Bytes()), "a reader that gave way did not get its layer")
					})
				}
				synctest.Wait()

				ctx, cancel := context.WithTimeout(t.Context(), 2*time.Second)
				defer cancel()
				prompt := httptest.NewRecorder()
				get(ctx, prompt)
				assert.Equal(t, len(layer), prompt.Body.Len())
			})
		})
	}
}
