package testkit

import (
	"cmp"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
)

// TinyIsotool describes a program that has isotool's package path and only prints its version.
// It stands in for builds for other platforms, which would each take minutes to compile.
type TinyIsotool struct {
	// OS is Linux unless it is set. Architecture is this machine's unless it is set.
	OS, Architecture string
	// Version is linked in as the Makefile does it.
	Version string
	// Library, if set, is a shared library that the program needs in order to start.
	Library string
}

// Build returns the path of the program, which lasts as long as the test.
func (p TinyIsotool) Build(t testing.TB) string {
	t.Helper()
	source := "package main\nvar version string\nfunc main() { println(\"tiny isotool\", version) }\n"
	if p.Library != "" {
		source += "//go:cgo_import_dynamic _ _ \"" + p.Library + "\"\n"
	}
	dir := t.TempDir()
	for name, text := range map[string]string{"go.mod": "module github.com/harvester-upgrade-repo/upgrade-repo/cmd/isotool\n", "main.go": source} {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(text), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	build := exec.Command("go", "build", "-trimpath=false", "-ldflags", "-s -w -X main.version="+p.Version, "-o", "isotool")
	build.Dir, build.Env = dir, append(os.Environ(), "CGO_ENABLED=0", "GOOS="+cmp.Or(p.OS, "linux"), "GOARCH="+p.Architecture)
	if _, err := Output(build); err != nil {
		t.Fatal(err)
	}
	return filepath.Join(dir, "isotool")
}
