package main

import (
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/harvester-upgrade-repo/upgrade-repo/cmd/internal/cli"
	"github.com/harvester-upgrade-repo/upgrade-repo/isotool/fetch"
)

func addChecksumFlag(cmd *cobra.Command) *string {
	return cmd.Flags().String("sha512", "", "the ISO's expected `SUM`: hex, or the path or URL of a .sha512 file or version.yaml")
}

// expectedSum resolves a --sha512 value for the ISO at location. It is "" if the flag is absent.
func (f *clientFlags) expectedSum(cmd *cobra.Command, value, location string) (string, error) {
	sums, err := f.loadChecksums(cmd, value, location)
	if err != nil {
		return "", err
	}
	sum, err := sums.For(location)
	return sum, checksumUsage(err)
}

// loadChecksums loads a --sha512 value. location is the SOURCE or URL argument that it goes with.
func (f *clientFlags) loadChecksums(cmd *cobra.Command, value, location string) (fetch.Checksums, error) {
	if !cmd.Flags().Changed("sha512") {
		return fetch.Checksums{}, nil
	}
	client, err := f.clientFor(cmd, value, location)
	if err != nil {
		return fetch.Checksums{}, err
	}
	sums, err := fetch.LoadChecksums(cmd.Context(), client, value)
	return sums, checksumUsage(err)
}

// checksumUsage turns an error in the --sha512 value into wrong usage, and leaves others alone.
func checksumUsage(err error) error {
	_, malformed := errors.AsType[*fetch.ChecksumError](err)
	_, conflicts := errors.AsType[*fetch.ConflictError](err)
	if malformed || conflicts {
		return cli.WrongUsage(fmt.Errorf("--sha512: %w", err))
	}
	return err
}
