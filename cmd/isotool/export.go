package main

import (
	"errors"
	"io"
	"os"
	"path/filepath"

	"github.com/dustin/go-humanize/english"
	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/harvester-upgrade-repo/upgrade-repo/cmd/internal/cli"
	"github.com/harvester-upgrade-repo/upgrade-repo/internal/outfile"
	"github.com/harvester-upgrade-repo/upgrade-repo/repo"
	"github.com/harvester-upgrade-repo/upgrade-repo/repo/export"
)

func newExportCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "export SOURCE FILE [IMAGE...]",
		Short: "Write images as one archive for ctr, docker, skopeo or RKE2",
		Long: `Write images as one archive that 'ctr images import', 'docker load', skopeo and
RKE2's images folder all accept. FILE is - for stdout. A name that ends in .zst or
.gz is compressed. FILE may be an earlier export; any other file is refused.

` + imageArgumentHelp,
		Example: "  isotool export harvester.iso longhorn.tar.zst 'longhornio/*'\n" +
			"  isotool export harvester.iso - rancher/shell | docker load",
		Args: cli.NeedArgs(-1, "SOURCE", "FILE"),
	}
	client, format, cacheDir := addClientFlags(cmd), cli.AddOutputFlag(cmd), addCacheFlag(cmd)
	compress := cli.AddChoiceFlag(cmd, "compress", "compress the archive; auto goes by its name", "auto", "none", "zstd", "gzip")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		source, file, stdout := args[0], args[1], cmd.OutOrStdout()
		if err := checkExportTarget(stdout, file, source); err != nil {
			return err
		}
		if isStdout(file) || outfile.IsStream(file) {
			cmd.SetOut(cmd.ErrOrStderr()) // stdout may be the archive
		}
		var meter cli.ByteMeter
		opts := export.Options{Compression: export.Compression(*compress), Progress: meter.Set}
		if *compress == "auto" {
			opts.Compression = export.CompressionFor(file)
		}
		return withImages(cmd, client, *cacheDir, source, args[2:], func(catalog *repo.Catalog, images []string) (err error) {
			if err := checkExportTarget(stdout, file, archiveFiles(source, catalog)...); err != nil {
				return err
			}
			_ = awaitIndex(cmd, catalog) // a failure matters only if a chosen image has no other archive
			stop := cli.ShowProgress(cmd, "exporting", meter.Read)
			var result export.Result
			if isStdout(file) {
				result, err = export.Write(cmd.Context(), stdout, catalog, images, opts)
			} else {
				result, err = export.WriteFile(cmd.Context(), file, catalog, images, opts)
			}
			if stop(); err != nil {
				return err
			}
			return cli.PrintResult(cmd, *format, result, func(out *cli.Table, result export.Result) {
				out.Linef("Exported %s (%s).", english.Plural(len(result.Images), "image", ""), cli.Bytes(result.Bytes))
			})
		})
	}
	return cmd
}

// checkExportTarget refuses a FILE that must not be written, such as one of the sources.
func checkExportTarget(stdout io.Writer, file string, sources ...string) error {
	if !isStdout(file) {
		return export.CheckFile(file, sources...)
	}
	if stdout, ok := stdout.(*os.File); ok && term.IsTerminal(int(stdout.Fd())) {
		return cli.WrongUsage(errors.New("stdout is a terminal; redirect it, or give a FILE"))
	}
	return outfile.CheckStdout(sources...)
}

func isStdout(file string) bool { return file == "-" || file == "/dev/stdout" }

// archiveFiles returns where the catalog's archives are, if source is a directory.
func archiveFiles(source string, catalog *repo.Catalog) (files []string) {
	for _, archive := range catalog.Status() {
		files = append(files, filepath.Join(source, archive.Path))
	}
	return files
}
