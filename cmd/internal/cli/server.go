package cli

import (
	"cmp"
	"errors"
	"net/url"
	"os"

	"github.com/spf13/cobra"

	"github.com/harvester-upgrade-repo/upgrade-repo/isotool/httpio"
)

// There is no --password flag, since every user of a machine can read command lines.
const (
	UsernameVariable = "ISOTOOL_USERNAME"
	PasswordVariable = "ISOTOOL_PASSWORD"
)

// ServerFlags say which authorities to trust and which credentials to present to a server.
type ServerFlags struct {
	CAFile       string
	PasswordFile string
	// Anonymous keeps the environment's credentials from a server that they are not meant for.
	Anonymous bool

	username string
	// password is the content of PasswordFile. It is kept because stdin can be read only once.
	password string
}

// AddTo gives a verb the flags.
func (f *ServerFlags) AddTo(cmd *cobra.Command) {
	cmd.Flags().StringVar(&f.CAFile, "ca-file", "", "also trust the certificate authorities in this PEM `FILE`")
	cmd.Flags().StringVar(&f.username, "username", "", "present this user `NAME` to the server (default $"+UsernameVariable+")")
	cmd.Flags().StringVar(&f.PasswordFile, "password-file", "", "read its password from `FILE`, or - for stdin (default $"+PasswordVariable+")")
}

// Credentials returns those of the flags or the environment; both are empty if there are none.
func (f *ServerFlags) Credentials(cmd *cobra.Command) (username, password string, err error) {
	if f.PasswordFile != "" && f.password == "" {
		if f.password, err = ReadPassword(cmd, f.PasswordFile); err != nil {
			return "", "", err
		}
	}
	username, password = cmp.Or(f.username, os.Getenv(UsernameVariable)), cmp.Or(f.password, os.Getenv(PasswordVariable))
	switch {
	case username == "" && password != "":
		return "", "", WrongUsage(errors.New("a password needs --username"))
	case username != "" && password == "":
		return "", "", WrongUsage(errors.New("--username needs --password-file or $" + PasswordVariable))
	}
	return username, password, nil
}

// ClientOptions describes a client that presents credentials to the host of location and no
// other. Credentials in the URL take precedence over those of the flags.
func (f *ServerFlags) ClientOptions(cmd *cobra.Command, location string) (options httpio.ClientOptions, err error) {
	options = httpio.ClientOptions{CAFile: f.CAFile, Origin: location}
	if u, invalid := url.Parse(location); invalid == nil && httpio.IsURL(location) {
		options.Username = u.User.Username()
		options.Password, _ = u.User.Password()
		if u.User == nil && !f.Anonymous {
			options.Username, options.Password, err = f.Credentials(cmd)
		}
	}
	return options, err
}
