package main

import (
	"cmp"
	"net/http"
	"path"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"github.com/harvester-upgrade-repo/upgrade-repo/cmd/internal/cli"
	"github.com/harvester-upgrade-repo/upgrade-repo/isotool"
	"github.com/harvester-upgrade-repo/upgrade-repo/isotool/httpio"
)

// clientFlags are the flags of every verb that may talk to a server.
type clientFlags struct{ cli.ServerFlags }

func addClientFlags(cmd *cobra.Command) *clientFlags {
	f := &clientFlags{}
	f.AddTo(cmd)
	return f
}

// httpClient returns a client that presents credentials to the host of location and no other.
func (f *clientFlags) httpClient(cmd *cobra.Command, location string) (*http.Client, error) {
	options, err := f.ClientOptions(cmd, location)
	if err != nil {
		return nil, err
	}
	return httpio.NewClient(options)
}

// clientFor returns the client with which to read target, or nil if that is not a URL. If the
// verb's own argument is a URL, credentials go only to that host, and not to one that a download
// or another flag names.
func (f *clientFlags) clientFor(cmd *cobra.Command, target, argument string) (*http.Client, error) {
	switch {
	case !isotool.IsURL(target):
		return nil, nil
	case isotool.IsURL(argument):
		return f.httpClient(cmd, argument)
	}
	return f.httpClient(cmd, target)
}

// sourceOptions returns what isotool.Open needs for location.
func (f *clientFlags) sourceOptions(cmd *cobra.Command, location string) (isotool.Options, error) {
	if !isotool.IsURL(location) {
		return isotool.Options{}, nil
	}
	client, err := f.httpClient(cmd, location)
	return isotool.Options{HTTPClient: client}, err
}

// openSource opens a SOURCE argument.
func (f *clientFlags) openSource(cmd *cobra.Command, location string) (*isotool.Source, error) {
	opts, err := f.sourceOptions(cmd, location)
	if err != nil {
		return nil, err
	}
	return isotool.Open(cmd.Context(), location, opts)
}

// sourcePath turns a PATH argument, with or without slashes around it, into an fs.FS name.
func sourcePath(arg string) string {
	return cmp.Or(strings.TrimPrefix(path.Clean("/"+filepath.ToSlash(arg)), "/"), ".")
}
