package main

import (
	"cmp"
	"errors"
	"net/http"
	"net/url"
	"os"
	"path"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"github.com/harvester-upgrade-repo/upgrade-repo/cmd/internal/cli"
	"github.com/harvester-upgrade-repo/upgrade-repo/isotool"
)

// There is no --password flag, since every user of a machine can read command lines.
const (
	usernameVariable = "ISOTOOL_USERNAME"
	passwordVariable = "ISOTOOL_PASSWORD"
)

// clientFlags are the flags of every verb that may talk to a server.
type clientFlags struct {
	caFile       string
	username     string
	passwordFile string
	// anonymous keeps the environment's credentials from a server that they are not meant for.
	anonymous bool
	// password is the content of passwordFile. It is kept because stdin can be read only once.
	password string
}

func addClientFlags(cmd *cobra.Command) *clientFlags {
	f := &clientFlags{}
	cmd.Flags().StringVar(&f.caFile, "ca-file", "", "also trust the certificate authorities in this PEM `FILE`")
	cmd.Flags().StringVar(&f.username, "username", "", "present this user `NAME` to the server (default $"+usernameVariable+")")
	cmd.Flags().StringVar(&f.passwordFile, "password-file", "", "read its password from `FILE`, or - for stdin (default $"+passwordVariable+")")
	return f
}

// credentials returns those of the flags or the environment; both are empty if there are none.
func (f *clientFlags) credentials(cmd *cobra.Command) (username, password string, err error) {
	if f.passwordFile != "" && f.password == "" {
		if f.password, err = cli.ReadPassword(cmd, f.passwordFile); err != nil {
			return "", "", err
		}
	}
	username, password = cmp.Or(f.username, os.Getenv(usernameVariable)), cmp.Or(f.password, os.Getenv(passwordVariable))
	switch {
	case username == "" && password != "":
		return "", "", cli.WrongUsage(errors.New("a password needs --username"))
	case username != "" && password == "":
		return "", "", cli.WrongUsage(errors.New("--username needs --password-file or $" + passwordVariable))
	}
	return username, password, nil
}

// httpClient returns a client that presents credentials to the host of location and no other.
// Credentials in the URL take precedence over those of the flags.
func (f *clientFlags) httpClient(cmd *cobra.Command, location string) (*http.Client, error) {
	opts := isotool.ClientOptions{CAFile: f.caFile, Origin: location}
	if u, err := url.Parse(location); err == nil && isotool.IsURL(location) {
		opts.Username = u.User.Username()
		opts.Password, _ = u.User.Password()
		if u.User == nil && !f.anonymous {
			if opts.Username, opts.Password, err = f.credentials(cmd); err != nil {
				return nil, err
			}
		}
	}
	return isotool.NewHTTPClient(opts)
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
