package isotool

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestIsLocalSource(t *testing.T) {
	dir := t.TempDir()
	for name, content := range map[string][]byte{"renamed": gunzip(t, "small.iso"), "list.txt": make([]byte, 1<<16), "short": nil, "cut.ISO": nil} {
		require.NoError(t, os.WriteFile(filepath.Join(dir, name), content, 0o644))
	}
	for name, want := range map[string]bool{".": true, "renamed": true, "cut.ISO": true, "absent.iso": true, "list.txt": false, "short": false, "absent": false} {
		assert.Equal(t, want, IsLocalSource(filepath.Join(dir, name)), name)
	}
}
