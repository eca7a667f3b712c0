package main

import (
	"bytes"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/harvester-upgrade-repo/upgrade-repo/cmd/internal/cli"
)

type outcome struct {
	code           int
	stdout, stderr string
}

// runIsotool runs one command line in this process.
func runIsotool(t *testing.T, args ...string) outcome {
	t.Helper()
	var stdout, stderr bytes.Buffer
	root := newRootCommand()
	root.SetArgs(args)
	root.SetIn(strings.NewReader(""))
	root.SetOut(&stdout)
	root.SetErr(&stderr)
	code := cli.Execute(t.Context(), root)
	return outcome{code, stdout.String(), stderr.String()}
}

func TestWrongUsageExitsWith2(t *testing.T) {
	for _, args := range [][]string{{"no-such-verb"}, {"version", "--no-such-flag"}, {"version", "-o", "xml"}, {"version", "extra"}} {
		got := runIsotool(t, args...)
		assert.Equal(t, cli.ExitUsage, got.code, args)
		assert.Contains(t, got.stderr, "--help", args)
		assert.Empty(t, got.stdout, args)
	}
}

func TestShellCompletion(t *testing.T) {
	assert.Contains(t, runIsotool(t, "completion", "bash").stdout, "__start_isotool")
	assert.Contains(t, runIsotool(t, "__complete", "version", "-o", "").stdout, "json")
}
