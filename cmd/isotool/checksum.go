package main

import (
	"fmt"
	"io"
	"net/url"
	"os"
	"path"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"github.com/harvester-upgrade-repo/upgrade-repo/isotool"
	"github.com/harvester-upgrade-repo/upgrade-repo/metadata"
)

func addChecksumFlag(cmd *cobra.Command) *string {
	return cmd.Flags().String("sha512", "", "the ISO's expected `SUM`: hex, or the path or URL of a .sha512 file or version.yaml")
}

// expectedSum resolves a --sha512 value for the ISO at location. It is "" if the flag is absent.
func (f *clientFlags) expectedSum(cmd *cobra.Command, value, location string) (string, error) {
	return f.expectedSumFrom(cmd, value, baseName(location), location)
}

func (f *clientFlags) expectedSumFrom(cmd *cobra.Command, value, isoName, origin string) (string, error) {
	if err := checkSumArgument(cmd, value); err != nil || value == "" {
		return "", err
	}
	if sum, err := metadata.ParseSHA512(value); err == nil {
		return sum, nil
	}
	data, err := f.readDocument(cmd, value, origin)
	if err != nil {
		return "", err
	}
	sum, err := metadata.ParseChecksumFile(data, isoName)
	if err != nil {
		return "", wrongUsage(fmt.Errorf("%s: %w", isotool.RedactURL(value), err))
	}
	return sum, nil
}

// checkSumArgument refuses a --sha512 value that is no sum, file or URL. An empty one is most
// likely an unset shell variable, and must not turn the check off.
func checkSumArgument(cmd *cobra.Command, value string) error {
	_, err := metadata.ParseSHA512(value)
	if err == nil || isotool.IsURL(value) || value == "" && !cmd.Flags().Changed("sha512") {
		return nil
	}
	_, statErr := os.Stat(value)
	switch {
	case statErr == nil:
		return nil
	case strings.ContainsAny(value, `./\`):
		err = statErr
	}
	return wrongUsage(fmt.Errorf("--sha512: %w", err))
}

// readDocument reads a small file or URL. Credentials go only to the host of origin.
func (f *clientFlags) readDocument(cmd *cobra.Command, location, origin string) ([]byte, error) {
	if isotool.IsURL(location) {
		if !isotool.IsURL(origin) {
			origin = location
		}
		client, err := f.httpClient(cmd, origin)
		if err != nil {
			return nil, err
		}
		return isotool.FetchDocument(cmd.Context(), client, location, metadata.MaxDocumentSize)
	}
	file, err := os.Open(location)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	// One byte past the limit lets the parser refuse the file as too large.
	return io.ReadAll(io.LimitReader(file, metadata.MaxDocumentSize+1))
}

// baseName is the file name in a path or URL.
func baseName(location string) string {
	if u, err := url.Parse(location); err == nil && isotool.IsURL(location) {
		return path.Base(u.Path)
	}
	return filepath.Base(isotool.RedactURL(location))
}
