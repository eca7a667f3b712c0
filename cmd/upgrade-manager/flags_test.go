package main

import (
	"testing"

	"github.com/spf13/cobra"

	"github.com/harvester-upgrade-repo/upgrade-repo/cmd/internal/cli/clitest"
)

func TestRepeatedFlagsAddUpOrWarn(t *testing.T) {
	clitest.RepeatedFlags(t, func() *cobra.Command { return newRootCommand(&connection{}) })
}
