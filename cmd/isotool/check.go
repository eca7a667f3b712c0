package main

import (
	"cmp"
	"errors"
	"fmt"
	"strings"

	"github.com/dustin/go-humanize/english"
	"github.com/spf13/cobra"

	"github.com/harvester-upgrade-repo/upgrade-repo/cmd/internal/cli"
	"github.com/harvester-upgrade-repo/upgrade-repo/preload"
	"github.com/harvester-upgrade-repo/upgrade-repo/preload/compare"
)

type checkCommand struct {
	client    *clientFlags
	cluster   preload.Cluster
	workloads string
	extras    []string
	cacheDir  *string
}

func newCheckCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "check SOURCE [--from VERSION] [--workloads FILE]",
		Short: "Tell whether a cluster may upgrade with an ISO, and what else it needs",
		Long: `With --from, give Harvester's verdict on the upgrade and the rule that decided it.
With --workloads, list the images that the workloads name and that neither the
ISO nor the extras hold; with both, the running release's own images do not
count. SOURCE may also be a repo's URL.

Exits with 3 if the upgrade is refused or images are missing.`,
		Example: `  isotool check harvester-v1.8.0-amd64.iso --from v1.7.1 --arch amd64
  kubectl get deploy,sts,ds,cronjob,vm -A -o json | isotool check harvester.iso --workloads -`,
		Args: cli.NeedArgs(1, "SOURCE"),
	}
	c := &checkCommand{client: addClientFlags(cmd), cacheDir: addCacheFlag(cmd)}
	format := cli.AddOutputFlag(cmd)
	flags := cmd.Flags()
	flags.StringVar(&c.cluster.Version, "from", "", "the cluster's present `VERSION`")
	flags.StringVar(&c.cluster.Architecture, "arch", "", "the cluster's architecture: amd64 or arm64")
	flags.BoolVar(&c.cluster.AllowDev, "allow-dev", false, "let a development build upgrade to a release")
	flags.StringVar(&c.workloads, "workloads", "", "read kubectl's JSON or YAML output from `FILE`, or - for stdin")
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
		return cli.PrintVerdict(cmd, *format, result, renderCheck, checkVerdict(result))
	}
	c.addWholeWay(cmd, format)
	return cmd
}

func (c *checkCommand) request(cmd *cobra.Command) (request compare.CheckRequest, err error) {
	hasFrom, hasWorkloads := cmd.Flags().Changed("from"), cmd.Flags().Changed("workloads")
	if !hasWorkloads && len(c.extras) > 0 || !hasFrom && c.cluster.Architecture != "" {
		return request, cli.WrongUsage(errors.New("--extra needs --workloads, and --arch needs --from"))
	}
	if hasFrom {
		request.Cluster = &c.cluster
	}
	if hasWorkloads {
		request.Extras = c.extras
		request.Workloads, err = cli.ParseFile(cmd, c.workloads, preload.ParseWorkloads)
	}
	return request, err
}

func checkVerdict(r compare.CheckResult) error {
	switch {
	case r.Eligibility != nil && !r.Eligible:
		return cli.AnswerNo(errors.New("not eligible: " + r.Reason))
	case len(r.Missing) > 0:
		return cli.AnswerNo(fmt.Errorf("the workloads need %s more; save what is missing as archives, and serve those with --extra", english.Plural(len(r.Missing), "image", "")))
	}
	return nil
}

func renderCheck(out *cli.Table, r compare.CheckResult) {
	if r.Eligibility != nil {
		verdict := "not eligible"
		if r.Eligible {
			verdict = "eligible"
		}
		out.Row("Upgrade:", r.From+" to "+r.To)
		out.Row("ISO:", string(r.Kind)+", "+cmp.Or(r.Architecture, "architecture unknown"))
		out.Row("Oldest source:", cmp.Or(r.MinUpgradableVersion, "any"))
		out.Row("Verdict:", verdict+" (rule "+r.Rule+"): "+r.Reason)
	}
	if r.WorkloadImages == nil {
		return
	}
	if r.Eligibility != nil {
		out.Row()
	}
	if len(r.Missing) > 0 {
		out.Row("MISSING IMAGE", "USED BY")
		for _, image := range r.Missing {
			const shown = 3
			users := strings.Join(image.UsedBy[:min(len(image.UsedBy), shown)], ", ")
			if len(image.UsedBy) > shown {
				users += fmt.Sprintf(" and %d more", len(image.UsedBy)-shown)
			}
			out.Row(image.Name, users)
		}
		out.Row()
	}
	out.Linef("The workloads name %s; %d missing.", english.Plural(*r.WorkloadImages, "image", ""), len(r.Missing))
	if len(r.Replaced) > 0 {
		out.Linef("Not counted: %s of %s itself, which the upgrade replaces.", english.Plural(len(r.Replaced), "image", ""), r.From)
	}
}
