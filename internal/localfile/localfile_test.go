package localfile

import (
	"bytes"
	"io"
	"os"
	"path/filepath"
	"testing"
	"testing/fstest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/harvester-upgrade-repo/upgrade-repo/internal/rangefile"
)

func TestFileOfScatteredRuns(t *testing.T) {
	name := filepath.Join(t.TempDir(), "storage")
	require.NoError(t, os.WriteFile(name, []byte("..world..hello .."), 0o644))
	h, err := OpenHandle(name)
	require.NoError(t, err)
	info, err := fstest.MapFS{"file": {Data: make([]byte, 11)}}.Stat("file")
	require.NoError(t, err)
	f := rangefile.New(t.Context(), info, h.Cursor(), rangefile.Run{Offset: 9, Length: 6}, rangefile.Run{Offset: 2, Length: 5})
	defer f.Close()
	var part bytes.Buffer
	_, err = f.CopyRange(&part, 4, 4)
	require.NoError(t, err)
	assert.Equal(t, "o wo", part.String())
	whole, err := io.ReadAll(f)
	require.NoError(t, err)
	assert.Equal(t, "hello world", string(whole))
}
