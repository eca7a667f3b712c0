package auth

import (
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestAFileThatBecomesReadableIsTakenUp(t *testing.T) {
	path, content, fault := filepath.Join(t.TempDir(), "tls.key"), "old", error(nil)
	file, err := newReloader(slog.New(slog.DiscardHandler), func() (string, error) { return content, fault }, path)
	require.NoError(t, err)

	require.NoError(t, os.WriteFile(path, nil, 0o600))
	content, fault = "new", fs.ErrPermission
	assert.Equal(t, "old", file.get())
	fault = nil
	assert.Equal(t, "new", file.get())
}
