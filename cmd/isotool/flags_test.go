package main

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/harvester-upgrade-repo/upgrade-repo/cmd/internal/cli/clitest"
)

func TestRepeatedFlagsAddUpOrWarn(t *testing.T) { clitest.RepeatedFlags(t, newRootCommand) }

func TestARepeatedFlagWarnsOnceAndLeavesTheResultAlone(t *testing.T) {
	got, want := runIsotool(t, "version", "-o", "json", "--output", "text", "-ojson"), runIsotool(t, "version", "-o", "json")
	want.stderr = "warning: --output is given more than once with different values; only the last one counts\n"
	assert.Equal(t, want, got)
	assert.NotContains(t, runIsotool(t, "cache", "prune", "--help").stdout, `(default "")`)
}
