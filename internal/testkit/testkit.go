// Package testkit holds what the test suites share. This package finds files, builds programs
// and runs them, and needs nothing but Go. Its sub-packages start real servers and stand-ins.
package testkit

import (
	"cmp"
	"os"
	"path/filepath"
	"testing"
)

// Path returns the absolute path of a file in the checkout, or of the checkout itself.
func Path(elements ...string) string {
	return filepath.Join(checkout, filepath.Join(elements...))
}

// checkout is found before any test can change the working directory. The path of this source
// file would not do, because -trimpath removes it from the program.
var checkout = func() string {
	dir, _ := os.Getwd()
	for ; dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		if _, err := os.Stat(filepath.Join(dir, "internal", "testkit", "testkit.go")); err == nil {
			break
		}
	}
	return dir
}()

// Tools returns the folder in which `make tools` installs programs.
func Tools() string { return cmp.Or(os.Getenv("UPGRADE_REPO_TOOLS"), "/var/tmp/upgrade-repo/tools") }

// UpstreamData returns the path of a file or folder among the real image lists and CRDs. It
// returns "" if UPGRADE_REPO_SHARED is not set.
func UpstreamData(name string) string {
	shared := os.Getenv("UPGRADE_REPO_SHARED")
	if shared == "" {
		return ""
	}
	return filepath.Join(shared, "data", name)
}

// UpstreamDataOrSkip is UpstreamData for a test that cannot run without the data.
func UpstreamDataOrSkip(t testing.TB, name string) string {
	t.Helper()
	path := UpstreamData(name)
	if path == "" {
		t.Skipf("this test reads data/%s, which belongs to other projects and is not committed, so GitHub's CI skips it; "+
			"to run it, set UPGRADE_REPO_SHARED to a folder that holds data/%[1]s", name)
	}
	return path
}
