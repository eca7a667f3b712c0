//go:build integration || bench

// Package harness runs the built isotool, and the real programs that it is tested and
// measured against, each on sockets and directories of its own.
package harness

import (
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/harvester-upgrade-repo/upgrade-repo/internal/testkit"
)

// Patience bounds every wait. It is generous because machines may be busy.
const Patience = 3 * time.Minute

// Isotool is the path of the program that Main has built.
var Isotool string

// Main builds isotool and runs the tests. Call it from TestMain.
func Main(m *testing.M) {
	if err := buildAndRun(m); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func buildAndRun(m *testing.M) error {
	dir, err := os.MkdirTemp("", "isotool")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	if Isotool, err = testkit.Build(dir, "cmd/isotool"); err != nil {
		return err
	}
	if err := os.Chmod(dir, 0o755); err != nil {
		return err
	}
	m.Run()
	return nil
}

// Run runs a program and returns its stdout. It fails the test if the program fails.
func Run(t testing.TB, name string, args ...string) string {
	t.Helper()
	return Output(t, exec.Command(name, args...))
}

// Output is Run for a prepared command.
func Output(t testing.TB, cmd *exec.Cmd) string {
	t.Helper()
	stdout, err := testkit.Output(cmd)
	require.NoError(t, err)
	return stdout
}

// OpenDir is t.TempDir, but with a short path, as sockets need, and open to every user.
func OpenDir(t testing.TB) string {
	t.Helper()
	dir, err := os.MkdirTemp("", "e2e")
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, os.RemoveAll(dir)) })
	require.NoError(t, os.Chmod(dir, 0o777))
	return dir
}

// WriteFile writes a file and the directories above it, and returns its path.
func WriteFile(t testing.TB, path, text string) string {
	t.Helper()
	require.NoError(t, os.MkdirAll(filepath.Dir(path), 0o755))
	require.NoError(t, os.WriteFile(path, []byte(text), 0o644))
	return path
}

// Status returns the status of a GET, or 0 if there was no answer.
func Status(url string) int {
	response, err := http.Get(url)
	if err != nil {
		return 0
	}
	defer response.Body.Close()
	return response.StatusCode
}
