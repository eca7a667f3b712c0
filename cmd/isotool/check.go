package main

import (
	"cmp"
	"errors"
	"fmt"

	"github.com/dustin/go-humanize/english"
	"github.com/spf13/cobra"

	"github.com/harvester-upgrade-repo/upgrade-repo/cmd/internal/cli"
	"github.com/harvester-upgrade-repo/upgrade-repo/preload"
	"github.com/harvester-upgrade-repo/upgrade-repo/preload/compare"
)

type checkCommand struct {
	client      *clientFlags
	cluster     preload.Cluster
	workloads   []string
	saveMissing string
	extras      []string
	cacheDir    *string
}

func newCheckCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "check SOURCE [--from VERSION] [--workloads FILE]...",
		Short: "Tell whether a cluster may upgrade with an ISO, and what else it needs",
		Long: `With --from, give Harvester's verdict on the upgrade and the rule that decided it.
With --workloads, list the images that the workloads name and that a mirror of
the ISO and the extras could not serve; with both, the images that the upgrade
replaces in Harvester's own workloads do not count. SOURCE may also be a repo's URL.

Exits with 3 if the upgrade is refused or images are missing, and otherwise
with 1 if an object could not be understood.`,
		Example: `  isotool check harvester-v1.8.0-amd64.iso --from v1.7.1 --arch amd64
  kubectl get deploy,sts,ds,cronjob,vm -A -o json | isotool check harvester.iso --workloads -`,
		Args: func(cmd *cobra.Command, args []string) error {
			err := cli.NeedArgs(1, "SOURCE")(cmd, args)
			if len(args) > 1 {
				return fmt.Errorf("%w; give one SOURCE, and repeat --workloads or --extra for each file", err)
			}
			return err
		},
	}
	c := &checkCommand{client: addClientFlags(cmd), cacheDir: addCacheFlag(cmd)}
	format := cli.AddOutputFlag(cmd)
	flags := cmd.Flags()
	flags.StringVar(&c.cluster.Version, "from", "", "the cluster's present `VERSION`")
	flags.StringVar(&c.cluster.Architecture, "arch", "", "the cluster's architecture: amd64 or arm64")
	flags.BoolVar(&c.cluster.AllowDev, "allow-dev", false, "let a development build upgrade to a release")
	flags.StringArrayVar(&c.workloads, "workloads", nil, "read kubectl's JSON or YAML output from `FILE`, or - for stdin; may be repeated")
	flags.StringVar(&c.saveMissing, "save-missing", "", "write the missing images to `FILE`, one name a line")
	flags.StringArrayVar(&c.extras, "extra", nil, "also count the images in this archive or OCI layout `PATH`; may be repeated")
	cli.CompleteWith(cmd, "arch", "amd64", "arm64")
	cmd.MarkFlagsOneRequired("from", "workloads")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		request, err := c.request(cmd)
		if err != nil {
			return err
		}
		result, err := compare.Check(cmd.Context(), args[0], request, c.client.compareOptions(cmd, *c.cacheDir))
		if err != nil {
			return err
		}
		if result.FromNotListed {
			cmd.PrintErrf("isotool: the ISO gives no image list for %s, so that release's own images count as missing\n", c.cluster.Version)
		}
		for _, warning := range result.Warnings {
			cmd.PrintErrln("isotool: warning:", cli.Printable(warning))
		}
		if c.saveMissing != "" {
			if err := missingList.WriteFile(c.saveMissing, formatMissing(result.WorkloadsResult), c.workloads...); err != nil {
				return err
			}
		}
		return cli.PrintVerdict(cmd, *format, result, c.render, checkVerdict(result))
	}
	c.addWholeWay(cmd, format)
	return cmd
}

func (c *checkCommand) request(cmd *cobra.Command) (request compare.CheckRequest, err error) {
	hasFrom, hasWorkloads := cmd.Flags().Changed("from"), cmd.Flags().Changed("workloads")
	if !hasWorkloads && (len(c.extras) > 0 || c.saveMissing != "") || !hasFrom && c.cluster.Architecture != "" {
		return request, cli.WrongUsage(errors.New("--extra and --save-missing need --workloads, and --arch needs --from"))
	}
	if cmd.Flags().Changed("save-missing") {
		if c.saveMissing == "" || c.saveMissing == "-" {
			return request, cli.WrongUsage(errors.New("--save-missing needs the name of a file"))
		}
		if err := missingList.Check(c.saveMissing, c.workloads...); err != nil {
			return request, err
		}
	}
	if hasFrom {
		request.Cluster = &c.cluster
	}
	if hasWorkloads {
		request.Extras = c.extras
		request.Workloads, err = readWorkloadFiles(cmd, c.workloads)
	}
	return request, err
}

func checkVerdict(r compare.CheckResult) error {
	if r.Eligibility != nil && !r.Eligible {
		return cli.AnswerNo(errors.New("not eligible: " + r.Reason))
	}
	return workloadsVerdict(r.WorkloadsResult)
}

func (c *checkCommand) render(out *cli.Table, r compare.CheckResult) {
	if r.Eligibility != nil {
		verdict := "not eligible"
		if r.Eligible {
			verdict = "eligible"
		}
		out.Row("Upgrade:", r.From+" to "+r.To)
		out.Row("ISO:", string(r.Kind)+", "+cmp.Or(r.Architecture, "architecture unknown"))
		out.Row("Oldest source:", cmp.Or(r.MinUpgradableVersion, "any"))
		out.Row("Verdict:", verdict+" (rule "+r.Rule+"): "+r.Reason)
		if r.Eligible && (c.cluster.Architecture == "" || r.Architecture == "") {
			out.Row("Not checked:", "the architecture, which needs --arch and an ISO that states its own")
		}
		if r.Eligible {
			out.Row("Not checked:", "that the ISO is whole and genuine, which `isotool verify` tells")
		}
	}
	if r.WorkloadImages == nil {
		return
	}
	if r.Eligibility != nil {
		out.Row()
	}
	renderWorkloads(out, r.WorkloadsResult)
	if len(r.Replaced) > 0 {
		out.Linef("Not counted: %s of %s that only Harvester's own workloads use, which the upgrade replaces.", english.Plural(len(r.Replaced), "image", ""), r.From)
	}
	renderLookedAt(out, r.LookedAt)
}
