package main

import (
	"cmp"
	"fmt"
	"os"
	"time"

	"github.com/spf13/cobra"

	"github.com/harvester-upgrade-repo/upgrade-repo/cmd/internal/cli"
	"github.com/harvester-upgrade-repo/upgrade-repo/internal/hostfacts"
)

func newHostFactsCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "host-facts",
		Short: "Print what a preflight check needs to know of this host",
		Long: `Print the state of this host's network settings, the size of COS_STATE, and when RKE2's
certificates expire. It changes nothing. 'upgrade-manager preflight --on-nodes' runs it on
every node, and judges the answers.`,
		Args: cli.NeedArgs(0),
	}
	root := cmd.Flags().String("host-root", "/", "the `DIR` where the node's / is mounted")
	format := cli.AddOutputFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if _, err := os.ReadDir(*root); err != nil {
			return fmt.Errorf("--host-root: %w", err)
		}
		return cli.PrintResult(cmd, *format, hostfacts.Read(*root), renderHostFacts)
	}
	return cmd
}

func renderHostFacts(out *cli.Table, facts hostfacts.Facts) {
	out.Row("Custom config:", cmp.Or(facts.Network.Error, facts.Network.CustomConfig, "none"))
	out.Row("Management interface:", cmp.Or(facts.Network.Error, string(facts.Network.Management)))
	out.Row("COS_STATE:", cmp.Or(facts.State.Error, cli.Bytes(facts.State.Bytes)))
	out.Row("Certificates:", cmp.Or(facts.Certificates.Error, fmt.Sprint(len(facts.Certificates.Files))))
	out.Row()
	for _, file := range facts.Certificates.Files {
		if file.NotAfter.IsZero() {
			out.Row(file.Path, "holds no certificate")
		} else {
			out.Row(file.Path, "valid until "+file.NotAfter.Format(time.DateOnly))
		}
	}
}
