package main

import (
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/dustin/go-humanize/english"
	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/harvester-upgrade-repo/upgrade-repo/cmd/internal/cli"
	"github.com/harvester-upgrade-repo/upgrade-repo/repo"
	"github.com/harvester-upgrade-repo/upgrade-repo/repo/export"
)

func newExportCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "export SOURCE FILE [IMAGE...]",
		Short: "Write images as one archive for ctr, docker, skopeo or RKE2",
		Long: `Write images as one archive that 'ctr images import', 'docker load', skopeo and
RKE2's images folder all accept. FILE is - for stdout. A name that ends in .zst or
.gz is compressed.

` + imageArgumentHelp,
		Example: "  isotool export harvester.iso longhorn.tar.zst 'longhornio/*'\n" +
			"  isotool export harvester.iso - rancher/shell | docker load",
		Args: cli.NeedArgs(-1, "SOURCE", "FILE"),
	}
	client, format, cacheDir := addClientFlags(cmd), cli.AddOutputFlag(cmd), addCacheFlag(cmd)
	compress := cli.AddChoiceFlag(cmd, "compress", "compress the archive; auto goes by its name", "auto", "none", "zstd", "gzip")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		file := args[1]
		stream, err := exportStream(cmd, args[0], file)
		if err != nil {
			return err
		}
		if stream != nil {
			cmd.SetOut(cmd.ErrOrStderr()) // stdout may be the archive
		}
		var meter cli.ByteMeter
		opts := export.Options{Compression: export.Compression(*compress), Progress: meter.Set}
		if *compress == "auto" {
			opts.Compression = export.CompressionFor(file)
		}
		return withImages(cmd, client, *cacheDir, args[0], args[2:], func(catalog *repo.Catalog, images []string) (err error) {
			_ = awaitIndex(cmd, catalog) // a failure matters only if a chosen image has no other archive
			stop := cli.ShowProgress(cmd, "exporting", meter.Read)
			var result export.Result
			if stream != nil {
				result, err = export.Write(cmd.Context(), stream, catalog, images, opts)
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

// exportStream returns the destination if it is stdout, a pipe or a character device, and nil
// for a file, which is replaced atomically. The process's end closes it.
func exportStream(cmd *cobra.Command, source, file string) (io.Writer, error) {
	if file == "-" || file == "/dev/stdout" {
		if stdout, ok := cmd.OutOrStdout().(*os.File); ok && term.IsTerminal(int(stdout.Fd())) {
			return nil, cli.WrongUsage(errors.New("stdout is a terminal; redirect it, or give a FILE"))
		}
		return cmd.OutOrStdout(), nil
	}
	info, err := os.Stat(file)
	if err != nil {
		return nil, nil //nolint:nilerr // creating the file reports what matters
	}
	if sourceInfo, err := os.Stat(source); err == nil && os.SameFile(info, sourceInfo) {
		return nil, cli.WrongUsage(fmt.Errorf("%s is the SOURCE itself; give another FILE", file))
	}
	switch {
	case info.Mode().IsRegular():
		return nil, nil
	case info.Mode()&(os.ModeNamedPipe|os.ModeCharDevice) == 0:
		return nil, cli.WrongUsage(fmt.Errorf("%s is not a file; give the archive's name", file))
	}
	return os.OpenFile(file, os.O_WRONLY, 0)
}
