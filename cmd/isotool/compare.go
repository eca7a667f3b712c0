package main

import (
	"net/http"

	"github.com/spf13/cobra"

	"github.com/harvester-upgrade-repo/upgrade-repo/cmd/internal/cli"
	"github.com/harvester-upgrade-repo/upgrade-repo/preload/compare"
)

// compareOptions connects package compare to the flags, stdin and the progress display.
func (f *clientFlags) compareOptions(cmd *cobra.Command, cacheDir string) compare.Options {
	return compare.Options{
		HTTPClient: func(location string) (*http.Client, error) { return f.httpClient(cmd, location) },
		Stdin:      cmd.InOrStdin(),
		CacheDir:   cacheDir,
		OnIndexing: func(progress func() (done, total int64)) func() { return cli.ShowProgress(cmd, "indexing", progress) },
	}
}
