package content

import (
	"bytes"
	"log/slog"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/harvester-upgrade-repo/upgrade-repo/isotool"
	"github.com/harvester-upgrade-repo/upgrade-repo/repo"
	"github.com/harvester-upgrade-repo/upgrade-repo/repo/repotest"
)

func TestAMismatchThatEndsTheServerIsNotAlsoLogged(t *testing.T) {
	_, sample := repotest.Sample()
	source, err := isotool.Open(t.Context(), sample.ISO(t), isotool.Options{})
	require.NoError(t, err)
	defer source.Close()
	opened, err := repo.ReadRelease(source)
	require.NoError(t, err)
	indexer := repo.NewIndexer(t.TempDir(), nil)
	defer indexer.Close()

	var log bytes.Buffer
	mismatch := make(chan error, 1)
	c, err := Open(t.Context(), Config{
		Releases: []Release{{opened, strings.Repeat("0", 128)}}, LazyIndex: true, Indexer: indexer,
		OnChange: func(*Snapshot) {}, OnMismatch: func(err error) { mismatch <- err },
		Log: slog.New(slog.NewTextHandler(&log, &slog.HandlerOptions{Level: slog.LevelWarn})),
	})
	require.NoError(t, err)
	require.ErrorContains(t, <-mismatch, "SHA-512 mismatch")
	<-c.news
	c.publish(t.Context()) // As Follow does if it hears of the check before the server has stopped it.
	require.NoError(t, c.Close())
	assert.Empty(t, log.String())
}
