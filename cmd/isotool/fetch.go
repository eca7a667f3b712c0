package main

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"github.com/harvester-upgrade-repo/upgrade-repo/cmd/internal/cli"
	"github.com/harvester-upgrade-repo/upgrade-repo/isotool"
	"github.com/harvester-upgrade-repo/upgrade-repo/metadata"
	"github.com/harvester-upgrade-repo/upgrade-repo/repo/verify"
)

func newFetchCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "fetch URL FILE",
		Short: "Download an ISO, resuming where it stopped, and check it",
		Long: `Download an ISO and check its SHA-512. URL is the ISO's, or the URL or path of a
version.yaml, which also gives the sum. FILE may be a directory.

The download grows in FILE.partial and takes its name only when it is whole and
checked. Run the same command again to resume.`,
		Example: "  isotool fetch https://releases.rancher.com/harvester/v1.8.0/version.yaml .",
		Args:    cli.NeedArgs(2, "URL", "FILE"),
	}
	checksum, format, client := addChecksumFlag(cmd), cli.AddOutputFlag(cmd), addClientFlags(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		isoURL, opts, err := planFetch(cmd, client, args[0], *checksum)
		if err != nil {
			return err
		}
		file := args[1]
		if info, err := os.Stat(file); err == nil && info.IsDir() {
			if !filepath.IsLocal(baseName(isoURL)) || baseName(isoURL) == "." {
				return cli.WrongUsage(fmt.Errorf("%s is a directory and the URL names no file; give a file name", file))
			}
			file = filepath.Join(file, baseName(isoURL))
		}
		var meter cli.ByteMeter
		opts.Progress, opts.Logger = meter.Set, cli.NewLogger(cmd)
		stop := cli.ShowProgress(cmd, filepath.Base(file), meter.Read)
		result, err := isotool.Fetch(cmd.Context(), isoURL, file, opts)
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

// planFetch finds the ISO's URL and sum. A malformed sum is refused before any request for them.
func planFetch(cmd *cobra.Command, client *clientFlags, location, checksum string) (isoURL string, opts isotool.FetchOptions, err error) {
	sums, err := client.loadSums(cmd, checksum, location)
	if err != nil {
		return "", opts, err
	}
	isoURL = location
	var version metadata.Version
	if extension := strings.ToLower(filepath.Ext(baseName(location))); !isotool.IsURL(location) || extension == ".yaml" || extension == ".yml" {
		if version, err = readVersion(cmd, client, location); err != nil {
			return "", opts, err
		}
		isoURL = version.ISOURL
	}
	given, err := sums.pick(baseName(isoURL))
	if err != nil {
		return "", opts, err
	}
	// Credentials are for the host on the command line, not for one that a download names.
	origin := location
	if !isotool.IsURL(location) {
		origin = isoURL
	}
	if given != "" && version.ISOChecksum != "" && given != version.ISOChecksum {
		return "", opts, cli.WrongUsage(fmt.Errorf("--sha512 gives %s, but %s has %s", given, isotool.RedactURL(location), version.ISOChecksum))
	}
	opts.SHA512 = cmp.Or(given, version.ISOChecksum)
	opts.HTTPClient, err = client.httpClient(cmd, origin)
	return isoURL, opts, err
}

func readVersion(cmd *cobra.Command, client *clientFlags, location string) (metadata.Version, error) {
	name := isotool.RedactURL(location)
	data, err := client.readDocument(cmd, location, location)
	if errors.Is(err, os.ErrNotExist) {
		return metadata.Version{}, cli.WrongUsage(fmt.Errorf("%s: is neither an http(s) URL nor a version.yaml", name))
	} else if err != nil {
		return metadata.Version{}, err
	}
	version, err := metadata.ParseVersion(data)
	if err != nil {
		return version, fmt.Errorf("%s: %w", name, err)
	}
	if !isotool.IsURL(version.ISOURL) {
		return version, fmt.Errorf("%s: its isoURL is not an http(s) URL; give the ISO's URL instead", name)
	}
	return version, nil
}

func renderFetched(out *cli.Table, result isotool.Fetched) {
	out.Row("File:", result.Path)
	out.Row("Size:", fmt.Sprintf("%s, of which %s transferred now", cli.Bytes(result.Size), cli.Bytes(result.Transferred)))
	out.Row("SHA-512:", result.SHA512)
	if result.Verified {
		out.Linef("The checksum matches.")
	} else {
		out.Row(verify.NotAuthenticated)
	}
}
