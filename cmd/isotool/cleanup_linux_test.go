package main

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/harvester-upgrade-repo/upgrade-repo/cmd/internal/cli"
)

// A file's name is also a valid image name, which would match nothing and so keep nothing.
func TestKeepRefusesTheNameOfAKeepFile(t *testing.T) {
	d := newDesk(t)
	cleanup := []string{"cleanup", "--plan", "plan.json", "--yes", "--containerd", "absent.sock", "--keep"}
	for _, file := range []string{"keep.txt", "lists/keep", "./keep.txt"} {
		d.put(file, "rancher/shell:v0.4.1\n")
		got := runIsotool(t, append(cleanup, file)...)
		assert.Equal(t, cli.ExitUsage, got.code, file)
		assert.Contains(t, got.stderr, "--keep-file", file)
	}
	d.put("alpine", d.iso)
	for _, image := range []string{"alpine", "lists"} {
		assert.Contains(t, runIsotool(t, append(cleanup, image)...).stderr, "no containerd socket", image)
	}
}
