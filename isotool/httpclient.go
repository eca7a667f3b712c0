package isotool

import (
	"net/http"
	"time"

	"github.com/harvester-upgrade-repo/upgrade-repo/isotool/httpio"
)

// DefaultStallTimeout is how long a server may send nothing before a request fails.
const DefaultStallTimeout = httpio.DefaultStallTimeout

// ErrStalled marks a request that failed because the server stopped sending.
var ErrStalled = httpio.ErrStalled

// ClientOptions configures NewHTTPClient. The zero value works.
type ClientOptions struct {
	// CAFile names a PEM or DER file of authorities to trust besides the system's.
	CAFile string
	// CertFile and KeyFile name the PEM files of a client certificate. KeyFile defaults to CertFile.
	CertFile, KeyFile string
	// Username and Password are sent as basic credentials to the scheme, host and port of the
	// URL in Origin, and nowhere else, wherever a redirect leads.
	Username, Password string
	Origin             string
	// StallTimeout defaults to DefaultStallTimeout.
	StallTimeout time.Duration
}

// NewHTTPClient returns the client of httpio.NewClient, for Options and FetchOptions.
func NewHTTPClient(opts ClientOptions) (*http.Client, error) {
	return httpio.NewClient(httpio.ClientOptions(opts))
}
