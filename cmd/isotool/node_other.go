//go:build !linux

package main

import (
	"fmt"
	"runtime"

	"github.com/spf13/cobra"
)

func nodeCommands() []*cobra.Command {
	var verbs []*cobra.Command
	for _, name := range []string{"preload", "audit", "cleanup", "host-facts"} {
		verbs = append(verbs, &cobra.Command{
			Use:                name,
			Short:              "Only on a Linux node",
			DisableFlagParsing: true,
			RunE: func(*cobra.Command, []string) error {
				return fmt.Errorf("%s works on a node, and this is %s; run the Linux isotool on the node", name, runtime.GOOS)
			},
		})
	}
	return verbs
}
