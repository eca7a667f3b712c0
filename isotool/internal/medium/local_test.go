package medium

import (
	"bytes"
	"io/fs"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/harvester-upgrade-repo/upgrade-repo/internal/readerr"
	"github.com/harvester-upgrade-repo/upgrade-repo/isotool/internal/health"
)

func TestISOIsReopenedAfterAnIOError(t *testing.T) {
	want, err := os.ReadFile("../../../testdata/sample/harvester-v1.8.0-amd64.iso")
	require.NoError(t, err)
	name := filepath.Join(t.TempDir(), "harvester.iso")
	require.NoError(t, os.WriteFile(name, want, 0o644))
	var monitor health.Monitor
	image, err := OpenLocal(name, &monitor)
	require.NoError(t, err)
	defer image.Close()
	monitor.Watch(t.Context(), name, image.Probe)
	got := make([]byte, image.Size)
	readAll := func() error {
		cursor, err := image.NewCursor(t.Context())
		require.NoError(t, err)
		defer cursor.Close()
		return cursor.ReadAt(t.Context(), got, 0, image.Size)
	}

	// A descriptor that cannot be read stands in for a stale NFS handle.
	unreadable, err := os.OpenFile(name, os.O_WRONLY, 0)
	require.NoError(t, err)
	current := image.Medium.(*localMedium).current.files[0]
	require.NoError(t, current.File.Close())
	current.File = unreadable

	require.ErrorIs(t, readAll(), readerr.ErrRead)
	assert.EqualValues(t, 1, monitor.ReadErrors())
	require.Eventually(t, func() bool { return monitor.Check(t.Context()) == nil }, 30*time.Second, time.Millisecond)
	require.NoError(t, readAll())
	assert.True(t, bytes.Equal(want, got))
	_, err = unreadable.Stat()
	assert.ErrorIs(t, err, fs.ErrClosed)
}
