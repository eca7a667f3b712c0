package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/url"
	"os"
	"path"
	"strings"

	"github.com/spf13/cobra"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/rand"

	"github.com/harvester-upgrade-repo/upgrade-repo/cmd/internal/cli"
	"github.com/harvester-upgrade-repo/upgrade-repo/isotool"
	"github.com/harvester-upgrade-repo/upgrade-repo/metadata"
	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator"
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
		Args: cobra.ExactArgs(1),
	}
	var f startFlags
	flags := cmd.Flags()
	flags.StringVar(&f.name, "name", "", "name of the plan (default: upgrade- and five random characters)")
	flags.StringVar(&f.sha512, "sha512", "", "SHA-512 that the ISO must have")
	flags.StringVar(&f.payload, "payload", "", "payload profile: toolkit or iso (default: the manager's)")
	flags.StringVar(&f.caFile, "ca-file", "", "further authorities to trust when fetching a version.yaml")
	flags.BoolVar(&f.stream, "stream", false, "serve the ISO straight from its URL, with no download")
	flags.BoolVar(&f.force, "force", false, "skip the check that this version may upgrade to the release")
	flags.BoolVar(&f.restoreVM, "restore-vm", false, "start the VMs again that are stopped because they cannot migrate")
	flags.IntVar(&f.concurrency, "preload-concurrency", 0, "nodes that preload at once: 0 for all, -1 to skip preload (default: the upgrade-config Setting)")
	flags.StringSliceVar(&f.pause, "pause", nil, "nodes to hold before they are drained")
	flags.StringToStringVar(&f.annotations, "annotation", nil, "KEY=VALUE to put on the plan")
	dryRun := flags.Bool("dry-run", false, "run every admission and Initialize check, and change nothing")
	output := cli.AddOutputFlag(cmd)

	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		plan, err := f.plan(flags.Changed)
		if err != nil {
			return cli.WrongUsage(err)
		}
		version, err := f.version(cmd.Context(), args[0])
		if err != nil {
			return err
		}
		plan.Spec.Version = cmp.Or(version.Name, plan.Name)
		operator, err := cluster.operator()
		if err != nil {
			return err
		}
		act := operator.Start
		if *dryRun {
			act = operator.DryRun
		}
		verdict, err := act(cmd.Context(), plan, upgradeplan.ISO{URL: version.ISOURL, Checksum: version.ISOChecksum})
		if err == nil {
			err = cli.Print(cmd.OutOrStdout(), *output, verdict, renderVerdict(verdict))
		}
		if err == nil && len(verdict.Refusals) > 0 {
			return cli.AnswerNo(errors.New("the upgrade cannot start; nothing was changed"))
		}
		return err
	}
	return cmd
}

// plan leaves unset what the user did not give, so that the cluster's defaults apply.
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
	// An empty shell variable must not turn verification off.
	if given("sha512") {
		if _, err := metadata.ParseSHA512(f.sha512); err != nil {
			return nil, fmt.Errorf("--sha512: %w", err)
		}
	}
	_, err := plan.Options()
	return plan, err
}

// version reads a version.yaml, or makes a Version without a name for the URL of an ISO.
func (f startFlags) version(ctx context.Context, source string) (metadata.Version, error) {
	sum, _ := metadata.ParseSHA512(f.sha512) // Checked with the other flags; empty if not given.
	var content []byte
	var err error
	if isotool.IsURL(source) {
		location, parseErr := url.Parse(source)
		if parseErr != nil || location.Host == "" {
			return metadata.Version{}, cli.WrongUsage(fmt.Errorf("%s is not a valid URL", isotool.RedactURL(source)))
		}
		if suffix := strings.ToLower(path.Ext(location.Path)); suffix != ".yaml" && suffix != ".yml" {
			return metadata.Version{ISOURL: source, ISOChecksum: sum}, nil
		}
		content, err = f.fetch(ctx, source)
		source = isotool.RedactURL(source)
	} else {
		content, err = readVersionFile(source)
	}
	if err != nil {
		return metadata.Version{}, err
	}
	version, err := metadata.ParseVersion(content)
	switch {
	case err != nil:
		return version, fmt.Errorf("%s: %w", source, err)
	case sum != "" && version.ISOChecksum != "" && sum != version.ISOChecksum:
		return version, fmt.Errorf("%s has another checksum than --sha512; find out which is right", source)
	}
	version.ISOChecksum = cmp.Or(version.ISOChecksum, sum)
	return version, nil
}

func (f startFlags) fetch(ctx context.Context, location string) ([]byte, error) {
	httpClient, err := isotool.NewHTTPClient(isotool.ClientOptions{CAFile: f.caFile})
	if err != nil {
		return nil, err
	}
	return isotool.FetchDocument(ctx, httpClient, location, metadata.MaxDocumentSize)
}

func readVersionFile(name string) ([]byte, error) {
	file, err := os.Open(name)
	if err != nil {
		return nil, fmt.Errorf("%w; give a version.yaml or the URL of an ISO", err)
	}
	defer file.Close()
	text, err := metadata.ReadText(file, metadata.MaxDocumentSize)
	if err != nil {
		return nil, fmt.Errorf("%s is no version.yaml (%w); the cluster needs an ISO at a URL, which `isotool serve` can give it", name, err)
	}
	return []byte(text), nil
}

func renderVerdict(verdict orchestrator.Verdict) string {
	var text strings.Builder
	for _, warning := range verdict.Warnings {
		fmt.Fprintf(&text, "Warning: %s\n", cli.PrintableLines(warning))
	}
	for _, refusal := range verdict.Refusals {
		fmt.Fprintf(&text, "Refused: %s\n", cli.PrintableLines(refusal))
	}
	switch {
	case verdict.Started:
		fmt.Fprintf(&text, "Created UpgradePlan %s. %s\n", verdict.Plan, followHint(verdict.Plan))
	case len(verdict.Refusals) == 0:
		text.WriteString("Every admission and Initialize check passed; nothing was changed.\n")
	}
	return text.String()
}
