package main

import (
	"cmp"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"

	"github.com/spf13/cobra"

	"github.com/harvester-upgrade-repo/upgrade-repo/cmd/internal/cli"
	"github.com/harvester-upgrade-repo/upgrade-repo/isotool/httpio"
	"github.com/harvester-upgrade-repo/upgrade-repo/repo"
)

// mirrorFlags are the flags of every verb that takes a MIRROR.
type mirrorFlags struct{ cli.ServerFlags }

func addMirrorFlags(cmd *cobra.Command) *mirrorFlags {
	f := &mirrorFlags{}
	f.AddTo(cmd)
	return f
}

// mirror is the `isotool serve` that a MIRROR argument names.
type mirror struct {
	// client's URL holds no credentials, so it may be shown and handed to Jobs.
	client *repo.Client
	// access holds the CA file and the credentials, which Jobs on the nodes need as well.
	access httpio.ClientOptions
}

// open prepares a client for a MIRROR argument. It does not contact the mirror.
func (f *mirrorFlags) open(cmd *cobra.Command, location string) (mirror, error) {
	address, err := url.Parse(location)
	if err != nil || !httpio.IsURL(location) || address.Host == "" {
		return mirror{}, cli.WrongUsage(errors.New("MIRROR must be the URL by which the nodes reach an `isotool serve` of the ISO, such as http://host:8080"))
	}
	access, err := f.ClientOptions(cmd, location)
	if err != nil {
		return mirror{}, err
	}
	// A browser's address bar adds a query or a fragment to the URL of the mirror's page.
	address.User, address.RawQuery, address.Fragment = nil, "", ""
	access.Origin = address.String()
	httpClient, err := httpio.NewClient(access)
	if err != nil {
		return mirror{}, err
	}
	client, err := repo.NewClient(access.Origin, httpClient)
	return mirror{client: client, access: access}, err
}

// mirrorAdvice returns the next step for an error from the mirror, or "". It is not part of the
// table in advice.go, because these flags do not help with the same errors from the API server.
func mirrorAdvice(err error) string {
	status, refused := errors.AsType[*repo.StatusError](err)
	_, untrusted := errors.AsType[*tls.CertificateVerificationError](err)
	switch {
	case untrusted:
		return cmp.Or(httpio.CertificateAdvice(err), "give the mirror's CA with --ca-file")
	case refused && status.Code == http.StatusUnauthorized:
		return "give the mirror's credentials with --username and --password-file"
	case errors.Is(err, repo.ErrNotRepo), refused && status.Code == http.StatusNotFound:
		return "give the URL that `isotool serve` prints"
	}
	return ""
}

// explainMirror adds the next step to an error from the mirror.
func explainMirror(err error) error {
	if next := mirrorAdvice(err); next != "" {
		return fmt.Errorf("%w; %s", err, next)
	}
	if _, unreachable := errors.AsType[*net.OpError](err); unreachable {
		return fmt.Errorf("%w; check that `isotool serve` runs, and that its --listen has this address", err)
	}
	return err
}
