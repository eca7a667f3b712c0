package main

import (
	"bufio"
	"context"
	"net"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/harvester-upgrade-repo/upgrade-repo/cmd/internal/cli"
	"github.com/harvester-upgrade-repo/upgrade-repo/isotool/httpio"
	"github.com/harvester-upgrade-repo/upgrade-repo/repo"
	"github.com/harvester-upgrade-repo/upgrade-repo/repo/api"
	"github.com/harvester-upgrade-repo/upgrade-repo/server"
)

// printBanner prints the server's URLs and an example of a pull.
func printBanner(cmd *cobra.Command, repoServer *server.Server, config server.Config, address net.Addr) error {
	base := serverURL(config, address)
	root, releases := strings.TrimSuffix(httpio.RedactURL(base.String()), "/"), repoServer.Releases()
	// The banner is buffered and written at once, so that no log line appears in the middle of it.
	whole := bufio.NewWriter(cmd.OutOrStdout())
	out := cli.NewTable(whole)
	if len(releases) > 0 {
		out.Linef("Serving Harvester %s at %s", releases[0].Version, root)
	} else {
		out.Linef("Serving no release yet at %s", root)
	}
	out.Row()
	out.Row("  Page", root+"/")
	out.Row("  Files", root+repo.FilesPrefix+"/")
	out.Row("  Registry", root+"/v2/")
	if len(releases) > 0 && releases[0].ISO != "" && releases[0].Kind == api.KindFull {
		out.Row("  Version", root+"/version.yaml")
	}
	if len(releases) > 1 {
		for _, release := range releases {
			out.Row("  "+release.Version, root+release.Prefix+"/")
		}
	}
	out.Row("  Cache", repoServer.CacheDir())
	out.Row()
	if tcp, ok := address.(*net.TCPAddr); ok && tcp.IP.IsUnspecified() && config.ExternalURL == nil {
		out.Linef("From a node or another machine, put this machine's address in place of localhost.")
	}
	for _, architecture := range architecturesWithoutProgram(repoServer) {
		out.Linef("To stage %s nodes from here, unpack upgrade-repo-linux-%[1]s.tar.gz of this version into a folder DIR, and add --program DIR/isotool.", architecture)
	}
	if image := exampleImage(repoServer.Catalog().Images()); image != "" {
		plainHTTP := ""
		if base.Scheme == "http" {
			plainHTTP = " --insecure"
		}
		out.Linef("Try: crane pull%s %s/%s image.tar", plainHTTP, base.Host, image)
	}
	if err := out.Flush(); err != nil {
		return err
	}
	return whole.Flush()
}

// architecturesWithoutProgram names those of the releases whose nodes could not download isotool.
func architecturesWithoutProgram(repoServer *server.Server) (lacking []string) {
	for _, release := range repoServer.Releases() {
		if architecture := release.Architecture; architecture != "" && !repoServer.OffersProgram(architecture) && !slices.Contains(lacking, architecture) {
			lacking = append(lacking, architecture)
		}
	}
	return lacking
}

func serverURL(config server.Config, address net.Addr) *url.URL {
	if config.ExternalURL != nil {
		return config.ExternalURL
	}
	base := &url.URL{Scheme: "http", Host: address.String()}
	if config.CertFile != "" {
		base.Scheme = "https"
	}
	if tcp, ok := address.(*net.TCPAddr); ok && tcp.IP.IsUnspecified() {
		base.Host = "localhost:" + strconv.Itoa(tcp.Port)
	}
	return base
}

// exampleImage picks the shortest name, to keep the line short.
func exampleImage(images api.Images) string {
	var names []string
	for _, image := range images.Images {
		names = append(names, image.Name)
	}
	for _, image := range images.Unavailable {
		if image.Pending {
			names = append(names, image.Name)
		}
	}
	slices.Sort(names)
	if len(names) == 0 {
		return ""
	}
	return slices.MinFunc(names, func(a, b string) int { return len(a) - len(b) })
}

// reportStartup shows the progress of hashing and indexing, and logs how indexing ended.
func reportStartup(ctx context.Context, cmd *cobra.Command, repoServer *server.Server, config server.Config) {
	start := time.Now()
	stop := cli.ShowProgress(cmd, "checking the checksum", repoServer.HashProgress)
	err := repoServer.AwaitChecksums(ctx)
	stop()
	if err != nil || config.LazyIndex {
		return
	}
	catalog := repoServer.Catalog()
	stop = cli.ShowProgress(cmd, "indexing", catalog.Progress)
	_ = catalog.Wait(ctx) // The indexer has already logged each archive that failed.
	stop()
	if images := catalog.Images(); ctx.Err() == nil {
		config.Logger.Info("indexed", "images", len(images.Images), "unavailable", len(images.Unavailable),
			"took", time.Since(start).Round(time.Millisecond), "cacheSize", cli.Bytes(cacheSize(catalog)), "cacheDir", repoServer.CacheDir())
	}
}
