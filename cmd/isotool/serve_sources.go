package main

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/harvester-upgrade-repo/upgrade-repo/cmd/internal/cli"
	"github.com/harvester-upgrade-repo/upgrade-repo/isotool"
	"github.com/harvester-upgrade-repo/upgrade-repo/metadata"
	"github.com/harvester-upgrade-repo/upgrade-repo/server"
)

// openReleases opens every SOURCE. Even with an error it returns those that it has opened.
func (f *serveFlags) openReleases(cmd *cobra.Command, args []string) (releases []server.Release, err error) {
	var locations []string
	for _, arg := range args {
		locations = append(locations, expandFolder(arg)...)
	}
	if f.client.ifMatch != "" && (len(locations) > 1 || !isotool.IsURL(locations[0])) {
		return nil, cli.WrongUsage(errors.New("--if-match needs exactly one SOURCE, and that a URL"))
	}
	for _, location := range locations {
		sum, err := f.client.expectedSum(cmd, *f.sum, location)
		if err != nil {
			return releases, err
		}
		if sum != "" && slices.ContainsFunc(releases, func(other server.Release) bool { return other.SHA512 == sum }) {
			return releases, cli.WrongUsage(errors.New("--sha512 gives one sum for several ISOs; give a file with a sha512sum line for each"))
		}
		release, err := f.client.openRelease(cmd, location)
		if err != nil {
			return releases, err
		}
		releases = append(releases, server.Release{Release: release, SHA512: sum})
		if sum != "" && release.Source().VolumeSize() == 0 {
			return releases, cli.WrongUsage(fmt.Errorf("%s is a directory, which has no checksum; serve the ISO or drop --sha512", location))
		}
	}
	return releases, nil
}

// expandFolder returns the ISOs in a folder that is not itself an unpacked ISO, and any
// other location as it is.
func expandFolder(location string) []string {
	if _, err := os.Stat(filepath.Join(location, metadata.ReleasePath)); err == nil {
		return []string{location}
	}
	entries, _ := os.ReadDir(location) // opening the location will report what is wrong with it
	var isos []string
	for _, entry := range entries {
		if strings.EqualFold(filepath.Ext(entry.Name()), ".iso") && !strings.HasPrefix(entry.Name(), ".") {
			isos = append(isos, filepath.Join(location, entry.Name()))
		}
	}
	if len(isos) == 0 {
		return []string{location}
	}
	return isos
}
