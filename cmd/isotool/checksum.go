package main

import (
	"fmt"
	"io"
	"net/url"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/spf13/cobra"

	"github.com/harvester-upgrade-repo/upgrade-repo/cmd/internal/cli"
	"github.com/harvester-upgrade-repo/upgrade-repo/isotool"
	"github.com/harvester-upgrade-repo/upgrade-repo/metadata"
)

func addChecksumFlag(cmd *cobra.Command) *string {
	return cmd.Flags().String("sha512", "", "the ISO's expected `SUM`: hex, or the path or URL of a .sha512 file or version.yaml")
}

// expectedSum resolves a --sha512 value for the ISO at location. It is "" if the flag is absent.
func (f *clientFlags) expectedSum(cmd *cobra.Command, value, location string) (string, error) {
	sums, err := f.loadSums(cmd, value, location)
	if err != nil {
		return "", err
	}
	return sums.pick(baseName(location))
}

// sumList is the text that a --sha512 value stands for, with one sum or several.
type sumList struct {
	name string
	data []byte
}

var sha512Digits = regexp.MustCompile(`[[:xdigit:]]{128}`)

// loadSums refuses a value that holds no sum at all. An empty one is most likely an unset shell
// variable, and must not turn the check off.
func (f *clientFlags) loadSums(cmd *cobra.Command, value, origin string) (sumList, error) {
	if value == "" && !cmd.Flags().Changed("sha512") {
		return sumList{}, nil
	}
	sum, notHex := metadata.ParseSHA512(value)
	if notHex == nil {
		return sumList{"--sha512", []byte(sum)}, nil
	}
	data, err := f.readDocument(cmd, value, origin)
	switch {
	case err == nil:
	case isotool.IsURL(value):
		return sumList{}, err
	case strings.ContainsAny(value, `./\`):
		return sumList{}, cli.WrongUsage(fmt.Errorf("--sha512: %w", err))
	default:
		return sumList{}, cli.WrongUsage(fmt.Errorf("--sha512: %w", notHex))
	}
	sums := sumList{isotool.RedactURL(value), data}
	if text, _ := metadata.DecodeText(data); !sha512Digits.MatchString(text) {
		_, err = sums.pick("")
	}
	return sums, err
}

func (s sumList) pick(isoName string) (string, error) {
	if s.name == "" {
		return "", nil
	}
	sum, err := metadata.ParseChecksumFile(s.data, isoName)
	if err != nil {
		return "", cli.WrongUsage(fmt.Errorf("%s: %w", s.name, err))
	}
	return sum, nil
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
