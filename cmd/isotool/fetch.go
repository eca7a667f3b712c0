package main

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/harvester-upgrade-repo/upgrade-repo/cmd/internal/cli"
	"github.com/harvester-upgrade-repo/upgrade-repo/isotool"
	"github.com/harvester-upgrade-repo/upgrade-repo/isotool/fetch"
	"github.com/harvester-upgrade-repo/upgrade-repo/metadata"
	"github.com/harvester-upgrade-repo/upgrade-repo/repo/verify"
)

const (
	// minFetchRate is so low that a smaller value is a number without its unit.
	minFetchRate = 1000
	// fat32Limit is the first size that a file on FAT32 cannot have.
	fat32Limit = 4 << 30
)

func newFetchCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "fetch URL FILE",
		Short: "Download an ISO, resuming where it stopped, and check it",
		Long: `Download an ISO and check its SHA-512. URL is the ISO's, or the URL or path of a
version.yaml, which also gives the sum. FILE may be a directory.

The download grows in FILE.partial and takes its name only when it is whole and
checked. Run the same command again to resume. An ISO that has the name is
replaced; any other file is refused.

With --split it writes FILE.001, FILE.002 and so on in place of FILE. Every verb
takes FILE.001 as its SOURCE, so the parts never need to be joined.`,
		Example: `  isotool fetch https://releases.rancher.com/harvester/v1.8.0/version.yaml .
  isotool fetch https://releases.rancher.com/harvester/v1.8.0/version.yaml /media/usb --split 4G --limit-rate 20M`,
		Args: cli.NeedArgs(2, "URL", "FILE"),
	}
	checksum, format, client := addChecksumFlag(cmd), cli.AddOutputFlag(cmd), addClientFlags(cmd)
	var opts isotool.FetchOptions
	flags := cmd.Flags()
	flags.Var((*cli.ByteSize)(&opts.PartSize), "split", "write parts of at most `SIZE`, such as 4G for FAT32 or a DVD")
	flags.Var((*cli.ByteSize)(&opts.BytesPerSecond), "limit-rate", "fetch at most `SIZE` a second, such as 20M")
	cmd.PreRunE = func(*cobra.Command, []string) error {
		switch {
		case flags.Changed("split") && opts.PartSize < isotool.MinPartSize:
			return fmt.Errorf("--split is %d bytes, and the least is %d; give a unit, as in 4G", opts.PartSize, isotool.MinPartSize)
		case opts.BytesPerSecond > 0 && opts.BytesPerSecond < minFetchRate:
			return fmt.Errorf("--limit-rate is %d bytes a second; give a unit, as in 20M, or leave the flag out", opts.BytesPerSecond)
		case opts.PartSize == fat32Limit:
			opts.PartSize--
		}
		return nil
	}
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		version, err := resolveISO(cmd, client, args[0], *checksum)
		if err != nil {
			return err
		}
		httpClient, err := client.clientFor(cmd, version.ISOURL, args[0])
		if err != nil {
			return err
		}
		file, err := fetchTarget(args[1], version.ISOURL)
		if err != nil {
			return err
		}
		var meter cli.ByteMeter
		opts.HTTPClient, opts.SHA512, opts.Progress, opts.Logger = httpClient, version.ISOChecksum, meter.Set, cli.NewLogger(cmd)
		stop := cli.ShowProgress(cmd, filepath.Base(file), meter.Read)
		result, err := isotool.Fetch(cmd.Context(), version.ISOURL, file, opts)
		stop()
		if _, mismatch := errors.AsType[*isotool.MismatchError](err); mismatch {
			return cli.AnswerNo(err)
		} else if err != nil {
			return err
		}
		return cli.PrintResult(cmd, *format, result, renderFetched)
	}
	return cmd
}

// resolveISO finds the ISO's URL and sum. A malformed sum is refused before location is requested.
func resolveISO(cmd *cobra.Command, client *clientFlags, location, checksum string) (metadata.Version, error) {
	sums, err := client.loadChecksums(cmd, checksum, location)
	if err != nil {
		return metadata.Version{}, err
	}
	httpClient, err := client.clientFor(cmd, location, location)
	if err != nil {
		return metadata.Version{}, err
	}
	version, err := fetch.Resolve(cmd.Context(), httpClient, location, sums)
	if local, ok := errors.AsType[*fetch.VersionFileError](err); ok && errors.Is(err, fs.ErrNotExist) {
		return version, cli.WrongUsage(fmt.Errorf("%s: is neither an http(s) URL nor a version.yaml", local.Path))
	}
	return version, checksumUsage(err)
}

// fetchTarget returns the FILE argument, with the ISO's own name added if it is a directory.
func fetchTarget(file, isoURL string) (string, error) {
	if info, err := os.Stat(file); err == nil && info.IsDir() {
		name := fetch.FileName(isoURL)
		if !filepath.IsLocal(name) || name == "." {
			return "", cli.WrongUsage(fmt.Errorf("%s is a directory and the URL names no file; give a file name", file))
		}
		return filepath.Join(file, name), nil
	}
	return file, nil
}

func renderFetched(out *cli.Table, result isotool.Fetched) {
	out.Row("File:", result.Path)
	if result.Parts > 0 {
		out.Row("Parts:", fmt.Sprintf("%d; keep them in one folder, and give the first as SOURCE", result.Parts))
	}
	out.Row("Size:", fmt.Sprintf("%s, of which %s transferred now", cli.Bytes(result.Size), cli.Bytes(result.Transferred)))
	out.Row("SHA-512:", result.SHA512)
	if result.Verified {
		out.Linef("The checksum matches.")
	} else {
		out.Row(verify.NotAuthenticated)
	}
}
