package testkit

import (
	"os"
	"testing"

	"github.com/stretchr/testify/require"
)

// Rot flips a bit in the middle of a file, and leaves its size and time as a failing disk would.
func Rot(t testing.TB, file string) {
	t.Helper()
	info, err := os.Stat(file)
	require.NoError(t, err)
	data, err := os.ReadFile(file)
	require.NoError(t, err)
	data[len(data)/2] ^= 1
	require.NoError(t, os.WriteFile(file, data, 0o644))
	require.NoError(t, os.Chtimes(file, info.ModTime(), info.ModTime()))
}
