package main

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/rand"

	"github.com/harvester-upgrade-repo/upgrade-repo/cmd/internal/cli"
	"github.com/harvester-upgrade-repo/upgrade-repo/isotool/fetch"
	"github.com/harvester-upgrade-repo/upgrade-repo/isotool/httpio"
	"github.com/harvester-upgrade-repo/upgrade-repo/metadata"
	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/planclient"
	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/upgradeplan"
)

// startFlags describe the plan to create.
type startFlags struct {
	name, sha512, payload, caFile string
	stream, force, restoreVM      bool
	concurrency                   int
	pause                         []string
	annotations                   map[string]string
}

func newStartCommand(cluster *connection) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "start SOURCE",
		Short: "Create a plan from a version.yaml or the URL of an ISO",
		Long: `Create a plan from a version.yaml or the URL of an ISO.

SOURCE is a version.yaml, as a file or as a URL that ends in .yaml or .yml. Any other URL
is that of the ISO itself. It exits with 3 if the cluster is not fit to upgrade.`,
		Example: `  upgrade-manager start version.yaml --dry-run
  upgrade-manager start http://mirror:8080/iso/harvester-v1.8.0-amd64.iso --sha512 SUM --stream`,
		Args: cli.NeedArgs(1, "SOURCE"),
	}
	var f startFlags
	flags := cmd.Flags()
	flags.StringVar(&f.name, "name", "", "name of the plan (default: upgrade- and five random characters)")
	flags.StringVar(&f.sha512, "sha512", "", "SHA-512 that the ISO must have")
	flags.StringVar(&f.payload, "payload", "", "payload profile: toolkit or iso (default: the manager's)")
	flags.StringVar(&f.caFile, "ca-file", "", "further authorities to trust when this program reads a version.yaml or the ISO")
	flags.BoolVar(&f.stream, "stream", false, "serve the ISO straight from its URL, with no download")
	flags.BoolVar(&f.force, "force", false, "skip the check that this version may upgrade to the release")
	flags.BoolVar(&f.restoreVM, "restore-vm", false, "stop the VMs that cannot migrate, and start them again afterwards")
	flags.IntVar(&f.concurrency, "preload-concurrency", 0, "nodes that preload at once: 0 for all, -1 to skip preload (default: the upgrade-config Setting)")
	flags.StringSliceVar(&f.pause, "pause", nil, "nodes to hold before they are drained")
	flags.StringToStringVar(&f.annotations, "annotation", nil, "KEY=VALUE to put on the plan")
	dryRun := flags.Bool("dry-run", false, "try the ISO's URL, run every admission and Initialize check, and change nothing")
	output := cli.AddOutputFlag(cmd)

	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		plan, err := f.plan(flags.Changed)
		if err != nil {
			return cli.WrongUsage(err)
		}
		version, err := f.version(cmd.Context(), args[0], flags.Changed)
		if err != nil {
			return err
		}
		plan.Spec.Version = cmp.Or(version.Name, plan.Name)
		plans, err := cluster.planClient()
		if err != nil {
			return err
		}
		start := plans.Start
		if *dryRun {
			start = plans.DryRun
			if plans.ISOClient, err = httpio.NewClient(httpio.ClientOptions{CAFile: f.caFile}); err != nil {
				return err
			}
		}
		verdict, err := start(cmd.Context(), plan, upgradeplan.ISO{URL: version.ISOURL, Checksum: version.ISOChecksum})
		if err != nil {
			return err
		}
		var refusal error
		if len(verdict.Refusals) > 0 {
			refusal = cli.AnswerNo(errors.New("the upgrade cannot start; nothing was changed"))
		}
		return cli.PrintVerdict(cmd, *output, verdict, renderVerdict, refusal)
	}
	return cmd
}

// plan builds the plan. It leaves a field unset if its flag was not given, so that the cluster's
// defaults apply.
func (f startFlags) plan(given func(flag string) bool) (*upgradeplan.UpgradePlan, error) {
	plan := &upgradeplan.UpgradePlan{}
	plan.Name, plan.Annotations = cmp.Or(f.name, "upgrade-"+rand.String(5)), f.annotations
	if f.payload != "" {
		metav1.SetMetaDataAnnotation(&plan.ObjectMeta, upgradeplan.AnnotationPayload, f.payload)
	}
	if f.stream {
		metav1.SetMetaDataAnnotation(&plan.ObjectMeta, upgradeplan.AnnotationISOSource, upgradeplan.SourceStream)
	}
	if f.force {
		plan.Spec.Force = &f.force
	}
	if given("restore-vm") {
		plan.Spec.RestoreVM = &f.restoreVM
	}
	if given("preload-concurrency") {
		plan.Spec.ImagePreloadOption = &upgradeplan.ImagePreloadOption{Concurrency: &f.concurrency}
	}
	if len(f.pause) > 0 {
		plan.Spec.NodeUpgradeOption = &upgradeplan.NodeUpgradeOption{PauseNodes: f.pause}
	}
	_, err := plan.Options()
	return plan, err
}

// version returns the Version that SOURCE and --sha512 describe. It has no name if SOURCE is the
// URL of an ISO.
func (f startFlags) version(ctx context.Context, source string, given func(flag string) bool) (metadata.Version, error) {
	var checksum fetch.Checksums
	var err error
	// An empty --sha512 is refused, so that an unset shell variable cannot turn verification off.
	if given("sha512") {
		if checksum, err = fetch.ParseChecksum(f.sha512); err != nil {
			return metadata.Version{}, cli.WrongUsage(fmt.Errorf("--sha512: %w", err))
		}
	}
	var options httpio.ClientOptions
	if httpio.IsURL(source) {
		options.CAFile = f.caFile
	}
	client, err := httpio.NewClient(options)
	if err != nil {
		return metadata.Version{}, err
	}
	version, err := fetch.Resolve(ctx, client, source, checksum)
	if errors.Is(err, httpio.ErrInvalidURL) {
		return version, cli.WrongUsage(err)
	}
	// This advice is not in the table, because --ca-file does not help with the API server's certificate.
	if _, untrusted := errors.AsType[*tls.CertificateVerificationError](err); untrusted {
		return version, fmt.Errorf("%w; %s", err, cmp.Or(httpio.CertificateAdvice(err), "give the server's CA with --ca-file"))
	}
	return version, err
}

func renderVerdict(out *cli.Table, verdict planclient.Verdict) {
	for _, warning := range verdict.Warnings {
		out.Linef("Warning: %s", warning)
	}
	for _, refusal := range verdict.Refusals {
		out.Linef("Refused: %s", refusal)
	}
	switch {
	case verdict.Started:
		out.Linef("Created UpgradePlan %s. %s", verdict.Plan, followHint(verdict.Plan))
	case len(verdict.Refusals) > 0:
	case len(verdict.Skipped) > 0:
		out.Linef("Nothing refuses the upgrade, but these were not checked: %s. Nothing was changed.", strings.Join(verdict.Skipped, ", "))
	default:
		out.Linef("Every admission and Initialize check passed; nothing was changed.")
	}
}
