package main

import (
	"context"
	"fmt"
	"net/url"
	"os"
	"path"
	"strings"

	"github.com/spf13/cobra"

	"github.com/harvester-upgrade-repo/upgrade-repo/cmd/internal/cli"
	"github.com/harvester-upgrade-repo/upgrade-repo/isotool"
	"github.com/harvester-upgrade-repo/upgrade-repo/isotool/httpio"
	"github.com/harvester-upgrade-repo/upgrade-repo/metadata"
	"github.com/harvester-upgrade-repo/upgrade-repo/preload"
	"github.com/harvester-upgrade-repo/upgrade-repo/repo"
	"github.com/harvester-upgrade-repo/upgrade-repo/repo/api"
)

// side is an argument that stands for a release: a SOURCE, a repo's URL or a list file.
// At most one of local and remote is set.
type side struct {
	location string
	local    *repo.Release
	remote   *repo.Client
	release  api.Release
	list     []string
}

// openSide tells the kinds of argument apart by what is there. The caller closes the side.
func openSide(cmd *cobra.Command, client *clientFlags, location string) (*side, error) {
	s := &side{location: location}
	if isotool.IsURL(location) {
		s.location = httpio.RedactURL(location)
		return s, s.openURL(cmd, client, location)
	}
	if isotool.IsLocalSource(location) {
		return s, s.openSource(cmd, client, location)
	}
	var err error
	s.list, err = cli.ParseFile(cmd, location, metadata.ParseImageList)
	return s, err
}

func (s *side) openURL(cmd *cobra.Command, client *clientFlags, location string) error {
	httpClient, err := client.httpClient(cmd, location)
	if err != nil {
		return err
	}
	switch strings.ToLower(path.Ext(s.location)) {
	case ".iso":
		return s.openSource(cmd, client, location)
	case ".txt":
		data, err := isotool.FetchDocument(cmd.Context(), httpClient, location, metadata.MaxImageListSize)
		if err != nil {
			return err
		}
		if s.list, err = metadata.ParseImageList(strings.NewReader(string(data))); err != nil {
			return fmt.Errorf("%s: %w", s.location, err)
		}
		return nil
	}
	remote, err := repo.NewClient(location, httpClient)
	if err != nil {
		return err
	}
	if s.release, err = remote.Release(cmd.Context()); err == nil {
		s.remote = remote
	} else if s.openSource(cmd, client, location) == nil {
		return nil
	}
	return err
}

func (s *side) openSource(cmd *cobra.Command, client *clientFlags, location string) (err error) {
	if s.local, err = client.openRelease(cmd, location); err == nil {
		s.release = s.local.Info()
	}
	return err
}

func (s *side) close() {
	if s.local != nil {
		_ = s.local.Source().Close() // it was only read
	}
}

func (s *side) isRelease() bool { return s.local != nil || s.remote != nil }

// describe gives the side's names and component versions.
func (s *side) describe() (preload.Side, error) {
	if !s.isRelease() {
		if len(s.list) == 0 {
			return preload.Side{}, fmt.Errorf("%s: names no image; give a release's ISO or its whole list", s.location)
		}
		return preload.Side{Label: s.location, Names: s.list}, nil
	}
	described, err := preload.ReleaseSide(s.release)
	if err != nil {
		return described, fmt.Errorf("%s: %w", s.location, err)
	}
	return described, nil
}

// earlier gives the images of a version that this release lists.
func (s *side) earlier(ctx context.Context, version string) (preload.Side, error) {
	if s.remote != nil {
		var diff api.Diff
		err := s.remote.Get(ctx, "diff?from="+url.QueryEscape(version), &diff)
		return preload.Side{Label: version, Names: append(diff.Removed, diff.Kept...)}, err
	}
	if s.local == nil {
		return preload.Side{}, fmt.Errorf("%s: no such file, and the list file %s knows of no versions; give the old ISO or its list", version, s.location)
	}
	earlier, err := preload.PreviousSide(s.release, version, s.local.Source())
	if err != nil {
		return earlier, fmt.Errorf("%s: %w", s.location, err)
	}
	return earlier, nil
}

// isVersion reports an OLD argument that names no file and does not look like one.
func isVersion(arg string) bool {
	if _, err := os.Stat(arg); err == nil || arg == "-" || strings.ContainsAny(arg, `/\`) {
		return false
	}
	return !strings.HasSuffix(arg, ".iso") && !strings.HasSuffix(arg, ".txt")
}
