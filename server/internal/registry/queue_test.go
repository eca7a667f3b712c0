package registry_test

import (
	"context"
	"net/http"
	"net/http/httptest"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/harvester-upgrade-repo/upgrade-repo/metadata"
	"github.com/harvester-upgrade-repo/upgrade-repo/server"
	"github.com/harvester-upgrade-repo/upgrade-repo/server/internal/servertest"
)

// stalledClient takes no byte until it is resumed.
type stalledClient struct {
	*httptest.ResponseRecorder
	resumed <-chan struct{}
}

func (c stalledClient) Write(p []byte) (int, error) {
	<-c.resumed
	return len(p), nil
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
				s.ServeHTTP(stalledClient{httptest.NewRecorder(), resumed}, httptest.NewRequestWithContext(ctx, http.MethodGet, path, nil))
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
