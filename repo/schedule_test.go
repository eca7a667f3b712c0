package repo

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"runtime"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/harvester-upgrade-repo/upgrade-repo/metadata"
	"github.com/harvester-upgrade-repo/upgrade-repo/repo/api"
	"github.com/harvester-upgrade-repo/upgrade-repo/repo/internal/input"
	"github.com/harvester-upgrade-repo/upgrade-repo/repo/repotest"
)

// blockedInput is an archive whose stream yields nothing until it is released.
type blockedInput struct {
	input.Archive
	sample   []byte
	archive  *bytes.Reader
	released chan struct{}
}

func (h *blockedInput) Identify(context.Context) ([]byte, string, error) {
	return h.sample, "stamp", nil
}
func (h *blockedInput) Stream(context.Context) (io.ReadCloser, error) { return io.NopCloser(h), nil }

func (h *blockedInput) Read(p []byte) (int, error) {
	<-h.released
	return h.archive.Read(p)
}

// blockedCatalog has four archives, largest first, each with the image "example.com/N:1".
func blockedCatalog(t *testing.T, windowLog byte) (*Catalog, []*blockedInput) {
	catalog := &Catalog{indexer: NewIndexer(t.TempDir(), nil)}
	t.Cleanup(func() { assert.NoError(t, catalog.indexer.Close()) })
	var inputs []*blockedInput
	for i := range 4 {
		saved := repotest.Archive{Images: []repotest.Image{{Name: fmt.Sprintf("example.com/%d:1", i)}}}
		frameHeader := []byte{0x28, 0xb5, 0x2f, 0xfd, 0, (windowLog - 10) << 3}
		inputs = append(inputs, &blockedInput{sample: frameHeader, archive: bytes.NewReader(saved.Bytes()), released: make(chan struct{})})
		listed := api.Archive{Path: fmt.Sprint(i), Size: int64(1_000_000 - i), Images: saved.Names()}
		catalog.archives = append(catalog.archives, catalog.indexer.add(&archive{Archive: listed, input: inputs[i]}))
	}
	return catalog, inputs
}

func statesOf(catalog *Catalog) (states []api.IndexState) {
	synctest.Wait()
	for _, archive := range catalog.Status() {
		states = append(states, archive.State)
	}
	return states
}

const pending, building, ready = api.IndexPending, api.IndexBuilding, api.IndexReady

func TestAWantedArchiveGoesToTheFront(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(2))
	synctest.Test(t, func(t *testing.T) {
		catalog, inputs := blockedCatalog(t, 21)
		assert.Equal(t, []api.IndexState{pending, pending, pending, pending}, statesOf(catalog))
		catalog.Start()
		assert.Equal(t, []api.IndexState{building, building, pending, pending}, statesOf(catalog))

		impatient, cancel := context.WithTimeout(t.Context(), 1)
		defer cancel()
		_, err := catalog.Image(impatient, "example.com/3:1")
		require.ErrorIs(t, err, ErrIndexing)
		assert.Equal(t, []api.IndexState{building, building, pending, building}, statesOf(catalog))

		for _, input := range inputs[:3] {
			close(input.released)
		}
		assert.Equal(t, []api.IndexState{building, building, pending, building}, statesOf(catalog), "the others give way")
		close(inputs[3].released)
		assert.Equal(t, []api.IndexState{ready, ready, ready, ready}, statesOf(catalog))
	})
}

func TestTheRKE2ArchiveIsNotLeftForLast(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(2))
	synctest.Test(t, func(t *testing.T) {
		catalog, inputs := blockedCatalog(t, 21)
		catalog.archives[3].Group = metadata.GroupRKE2
		catalog.Start()
		assert.Equal(t, []api.IndexState{building, pending, pending, building}, statesOf(catalog))
		for _, input := range inputs {
			close(input.released)
		}
	})
}

func TestLargeWindowsTakeTurnsWhateverTheCores(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(8))
	synctest.Test(t, func(t *testing.T) {
		catalog, inputs := blockedCatalog(t, 25)
		catalog.Start()
		assert.Equal(t, []api.IndexState{building, pending, pending, pending}, statesOf(catalog))
		for _, input := range inputs {
			close(input.released)
		}
		assert.Equal(t, []api.IndexState{ready, ready, ready, ready}, statesOf(catalog))
	})
}
