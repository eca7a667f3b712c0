package main

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/dustin/go-humanize/english"
	"github.com/spf13/cobra"

	"github.com/harvester-upgrade-repo/upgrade-repo/cmd/internal/cli"
	"github.com/harvester-upgrade-repo/upgrade-repo/isotool"
	"github.com/harvester-upgrade-repo/upgrade-repo/metadata/mirror"
	"github.com/harvester-upgrade-repo/upgrade-repo/repo"
	"github.com/harvester-upgrade-repo/upgrade-repo/repo/push"
)

type pushReport struct {
	push.Result
	DryRun bool `json:"dryRun"`
	// Rewrites maps each origin to the rules that its mirror entry needs because of a prefix.
	Rewrites map[string]map[string]string `json:"rewrites,omitempty"`

	target push.Target
}

func newPushCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "push SOURCE REGISTRY[/PREFIX] [IMAGE...]",
		Short: "Copy a release's images to a registry",
		Long: `Copy a release's images to a registry, under their paths without the origin host,
as a mirror is asked for them, and check them there. Blobs that the registry has
are skipped, so running it again resumes.

SOURCE may also be what 'isotool pull' collected, or any other OCI layout, image
archive or Hauler haul. Its charts, signatures and other artifacts go too.

` + imageArgumentHelp + `

Credentials are those of 'docker login', or of --username. They go to the registry
only; a SOURCE URL carries its own.`,
		Example: "  isotool push harvester.iso harbor.example.com/harvester --dry-run",
		Args:    cli.NeedArgs(-1, "SOURCE", "REGISTRY"),
	}
	client, format, cacheDir := addClientFlags(cmd), cli.AddOutputFlag(cmd), addCacheFlag(cmd)
	layers := cli.AddChoiceFlag(cmd, "layers", "send layers in zstd, or as the ISO's archives hold them", "zstd", "original")
	plainHTTP := cmd.Flags().Bool("plain-http", false, "allow a registry without TLS")
	dryRun := cmd.Flags().Bool("dry-run", false, "list the destinations and Harbor projects, and contact no registry")
	jobs := cmd.Flags().Int("jobs", push.DefaultJobs, "upload `N` blobs at a time")
	extraPaths := cmd.Flags().StringArray("extra", nil, "also push the images and artifacts in this archive, OCI layout or folder `PATH`; may be repeated")
	connection := isotool.ClientOptions{StallTimeout: push.StallTimeout}
	cmd.Flags().StringVar(&connection.CertFile, "client-cert", "", "present the certificate in this PEM `FILE` to the registry")
	cmd.Flags().StringVar(&connection.KeyFile, "client-key", "", "read its key from `FILE` (default the certificate's file)")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		target, err := push.ParseTarget(args[1])
		if err != nil {
			return cli.WrongUsage(err)
		}
		if *jobs < 1 {
			return cli.WrongUsage(errors.New("--jobs must be at least 1"))
		}
		if connection.KeyFile != "" && connection.CertFile == "" {
			return cli.WrongUsage(errors.New("--client-key needs --client-cert"))
		}
		target.PlainHTTP = target.PlainHTTP || *plainHTTP
		opts := push.Options{OriginalLayers: *layers == "original", Jobs: *jobs}
		if opts.Username, opts.Password, err = client.Credentials(cmd); err != nil {
			return err
		}
		connection.CAFile = client.CAFile
		httpClient, err := isotool.NewHTTPClient(connection)
		if err != nil {
			return err
		}
		defer httpClient.CloseIdleConnections()
		opts.Transport = httpClient.Transport
		sourceClient := &clientFlags{cli.ServerFlags{CAFile: client.CAFile, Anonymous: true}}
		return withImagesAndExtras(cmd, sourceClient, *cacheDir, args[0], *extraPaths, args[2:], func(catalog *repo.Catalog, images []string) error {
			report := pushReport{DryRun: *dryRun, target: target}
			if report.Plan, err = push.NewPlan(cmd.Context(), catalog, images, target); err != nil {
				return err
			}
			if !*dryRun {
				report.Result, err = runPush(cmd, catalog, report.Plan, opts)
				warnOfMovedTags(cmd, report.Images) // A run that failed may have moved some too.
				if err != nil {
					return err
				}
			}
			report.addRewrites()
			if err := cli.PrintResult(cmd, *format, report, renderPushed); err != nil {
				return err
			}
			return report.failures()
		})
	}
	return cmd
}

func runPush(cmd *cobra.Command, catalog *repo.Catalog, plan push.Plan, opts push.Options) (push.Result, error) {
	var meter cli.ByteMeter
	opts.Progress = meter.Set
	// Indexing and uploading overlap, so one bar counts both.
	defer cli.ShowProgress(cmd, "indexing and pushing", func() (done, total int64) {
		indexed, archives := catalog.Progress()
		sent, known := meter.Read()
		return indexed + sent, archives + known + (archives - indexed)
	})()
	return push.Run(cmd.Context(), catalog, plan, opts)
}

func warnOfMovedTags(cmd *cobra.Command, images []push.Image) {
	for _, image := range images {
		if image.SourceDigest != "" {
			cmd.PrintErrf("isotool: warning: %s does not have its source's digest %s, so no signature of that covers the tag: %s\n",
				image.Destination, image.SourceDigest, whyNotSourceDigest(image))
		}
		if image.Replaced == "" {
			continue
		}
		kept := ""
		if image.KeptPlatforms != "" {
			kept = ", and still serves " + cli.Printable(image.KeptPlatforms)
		}
		cmd.PrintErrf("isotool: warning: %s held %s before%s; to go back, tag that digest again before the registry collects it\n", image.Destination, image.Replaced, kept)
	}
}

func whyNotSourceDigest(image push.Image) string {
	switch {
	case image.Unchanged:
		return "it is immutable, and has the same images in another form"
	case image.KeptPlatforms != "":
		return "it also serves " + cli.Printable(image.KeptPlatforms)
	}
	return "the source lacks platforms of its index; to keep the digest, pull it again without --platform"
}

func (r *pushReport) addRewrites() {
	if r.target.Prefix == "" {
		return
	}
	pattern, replacement := mirror.Rewrite(r.target.Prefix)
	r.Rewrites = map[string]map[string]string{}
	for _, origin := range r.Origins {
		r.Rewrites[origin] = map[string]string{pattern: replacement}
	}
}

func (r *pushReport) failures() error {
	var causes []string
	for _, image := range r.Images {
		if cause := cli.Printable(image.Error); cause != "" && !slices.Contains(causes, cause) {
			causes = append(causes, cause)
		}
	}
	if len(causes) == 0 {
		return nil
	}
	return cli.AnswerNo(errors.New(strings.Join(causes, "\n")))
}

func renderPushed(out *cli.Table, report pushReport) {
	out.Row("IMAGE", "DESTINATION")
	pushed, unchecked, refusal := 0, 0, ""
	for _, image := range report.Images {
		switch {
		case image.Error != "":
			image.Destination = "not pushed: its archive is damaged"
		case image.Unchecked != "":
			image.Destination += " (not read back)"
			unchecked, refusal = unchecked+1, image.Unchecked
		case image.Unchanged:
			image.Destination += " (has this image already)"
			pushed++
		default:
			pushed++
		}
		out.Row(image.Name, image.Destination)
	}
	out.Row()
	if report.DryRun {
		out.Linef("Would push %s.", english.Plural(pushed, "image", ""))
		if len(report.Projects) > 0 {
			out.Linef("In Harbor, create these projects first: %s", strings.Join(report.Projects, ", "))
		}
		if len(report.WithoutProject) > 0 {
			out.Linef("Harbor refuses names outside a project, so give a prefix for: %s", strings.Join(report.WithoutProject, ", "))
		}
	} else {
		out.Linef("Pushed and checked %s: %s uploaded (%s), %d already in the registry.",
			english.Plural(pushed, "image", ""), english.Plural(int(report.BlobsUploaded), "blob", ""), cli.Bytes(report.BytesUploaded), report.BlobsReused)
	}
	if unchecked > 0 {
		out.Linef("Pushed %s that the registry's policy forbade reading back: %s. Nodes are refused too until that ends, as after a scan.",
			english.Plural(unchecked, "image", ""), refusal)
	}
	if report.Rewrites == nil {
		return
	}
	out.Row()
	out.Linef("The prefix needs these rewrite rules in registries.yaml:")
	out.Linef("  mirrors:")
	registryURL := cmp.Or(report.RegistryURL, report.target.URL())
	command := fmt.Sprintf("isotool mirror-config %s --prefix %s", registryURL, report.target.Prefix)
	pattern, replacement := mirror.Rewrite(report.target.Prefix)
	for _, origin := range report.Origins {
		out.Linef("    %s:", origin)
		out.Linef("      endpoint: [%q]", registryURL)
		out.Linef("      rewrite: {%q: %q}", pattern, replacement)
		command += " --origin " + origin
	}
	out.Linef("For Harvester's Setting, run: %s", command)
}
