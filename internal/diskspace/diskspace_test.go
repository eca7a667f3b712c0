package diskspace

import (
	"math"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestRequire(t *testing.T) {
	require.NoError(t, Require(t.TempDir(), 1))
	assert.ErrorIs(t, Require(t.TempDir(), math.MaxInt64), ErrNoSpace)
}
