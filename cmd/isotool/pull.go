package main

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"

	"github.com/dustin/go-humanize/english"
	"github.com/spf13/cobra"

	"github.com/harvester-upgrade-repo/upgrade-repo/cmd/internal/cli"
	"github.com/harvester-upgrade-repo/upgrade-repo/isotool/httpio"
	"github.com/harvester-upgrade-repo/upgrade-repo/metadata"
	"github.com/harvester-upgrade-repo/upgrade-repo/repo/pull"
)

func newPullCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "pull DIR [IMAGE...]",
		Short: "Collect images, charts and signatures from registries into a folder",
		Long: `Collect images, OCI Helm charts and other artifacts from registries into DIR, an
OCI layout that --extra and push accept. Digests stay exactly as they are, and
signatures and other referrers come along. DIR is created, or added to.

Running it again resumes. An image that fails is named, the others are kept, and
the exit code is 1. Credentials are those of 'docker login'.`,
		Example: "  isotool pull extras/site --list missing.txt --platform linux/amd64",
		Args:    cli.NeedArgs(-1, "DIR"),
	}
	var opts pull.Options
	format := cli.AddOutputFlag(cmd)
	lists := cmd.Flags().StringArray("list", nil, "also pull the images in `FILE`, one name a line, or - for stdin; may be repeated")
	platforms := cmd.Flags().StringSlice("platform", nil, "take only this `PLATFORM`, such as linux/amd64; may be repeated (default: all)")
	caFile := cmd.Flags().String("ca-file", "", "also trust the certificate authorities in this PEM `FILE`")
	cmd.Flags().BoolVar(&opts.PlainHTTP, "plain-http", false, "allow registries without TLS")
	cmd.Flags().BoolVar(&opts.SkipReferrers, "skip-referrers", false, "leave out signatures, SBOMs and other attachments")
	cmd.Flags().IntVar(&opts.Jobs, "jobs", pull.DefaultJobs, "download `N` blobs at a time")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if opts.Jobs < 1 {
			return cli.WrongUsage(errors.New("--jobs must be at least 1"))
		}
		for _, text := range *platforms {
			platform, err := pull.ParsePlatform(text)
			if err != nil {
				return cli.WrongUsage(err)
			}
			opts.Platforms = append(opts.Platforms, platform)
		}
		names, err := namesToPull(cmd, args[0], args[1:], *lists)
		if err != nil {
			return err
		}
		client, err := httpio.NewClient(httpio.ClientOptions{CAFile: *caFile})
		if err != nil {
			return err
		}
		defer client.CloseIdleConnections()
		var meter cli.ByteMeter
		opts.Transport, opts.Progress = client.Transport, meter.Set
		stop := cli.ShowProgress(cmd, "pulling", meter.Read)
		result, err := pull.Run(cmd.Context(), args[0], names, opts)
		stop()
		if err != nil {
			return err
		}
		if err := cli.PrintResult(cmd, *format, result, renderPulled); err != nil {
			return err
		}
		return reportPullFaults(cmd, result.Images)
	}
	return cmd
}

// namesToPull accepts an empty list, which is what check writes when nothing is missing.
func namesToPull(cmd *cobra.Command, dir string, images, lists []string) (names []string, err error) {
	if _, err := os.Stat(dir); err != nil && looksLikeImage(dir) {
		return nil, cli.WrongUsage(fmt.Errorf("%s looks like an image; give the folder first", dir))
	}
	if len(images)+len(lists) == 0 {
		return nil, cli.WrongUsage(errors.New("give an IMAGE or --list"))
	}
	for _, image := range images {
		name, err := normalizePulled(image)
		if err != nil {
			return nil, cli.WrongUsage(err)
		}
		names = append(names, name)
	}
	for _, list := range lists {
		listed, err := cli.ParseFile(cmd, list, func(r io.Reader) ([]string, error) { return metadata.ParseList(r, normalizePulled) })
		if err != nil {
			return nil, err
		}
		names = append(names, listed...)
	}
	return names, nil
}

func looksLikeImage(argument string) bool {
	_, tag := metadata.SplitName(argument)
	_, err := normalizePulled(argument)
	return tag != "" && err == nil
}

// normalizePulled also takes a name as Helm or skopeo spell it. Helm stores a version's + as _.
func normalizePulled(name string) (string, error) {
	if chart, isChart := strings.CutPrefix(name, "oci://"); isChart {
		name = strings.ReplaceAll(chart, "+", "_")
	}
	return metadata.NormalizeName(strings.TrimPrefix(name, "docker://"))
}

func renderPulled(out *cli.Table, result pull.Result) {
	pulled, referrers := 0, 0
	if len(result.Images) > 0 {
		out.Row("IMAGE", "DIGEST", "SIZE", "PLATFORMS")
		for _, image := range result.Images {
			if image.Digest == "" {
				out.Row(image.Name, "failed", "-", "-")
				continue
			}
			pulled, referrers = pulled+1, referrers+len(image.Referrers)
			out.Row(image.Name, image.Digest.Encoded()[:12], cli.Bytes(image.Size), cmp.Or(strings.Join(slices.Compact(image.Platforms), ", "), "-"))
		}
		out.Row()
	}
	out.Linef("Pulled and checked %s with %s: %s downloaded (%s), %d already there.", english.Plural(pulled, "image", ""),
		english.Plural(referrers, "referrer", ""), english.Plural(int(result.BlobsDownloaded), "blob", ""), cli.Bytes(result.BytesDownloaded), result.BlobsReused)
}

// reportPullFaults gives each image's fault a line of its own, with its own advice.
func reportPullFaults(cmd *cobra.Command, images []pull.Image) error {
	failed := 0
	for _, image := range images {
		if len(image.MissingPlatforms) > 0 {
			cmd.PrintErrf("isotool: warning: %s is not built for %s\n", image.Name, strings.Join(image.MissingPlatforms, ", "))
		}
		if image.Replaced != "" {
			cmd.PrintErrf("isotool: warning: %s has moved, and the folder no longer serves %s; to keep that, pull it by its digest\n", image.Name, image.Replaced)
		}
		if image.Err != nil {
			failed++
			cmd.PrintErrf("isotool: %s: %s\n", image.Name, cli.Printable(withAdvice(image.Err)))
		}
	}
	switch failed {
	case 0:
		return nil
	case len(images):
		return fmt.Errorf("%s failed", english.Plural(failed, "image", ""))
	}
	return fmt.Errorf("%d of %d images failed; the folder keeps the others", failed, len(images))
}
