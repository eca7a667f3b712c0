package isotool

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"os"
	"strings"
	"sync"
	"time"

	"golang.org/x/net/http/httpproxy"

	"github.com/harvester-upgrade-repo/upgrade-repo/metadata"
)

// DefaultStallTimeout is how long a server may send nothing before a request fails.
const DefaultStallTimeout = time.Minute

// ErrStalled marks a request that failed because the server stopped sending.
var ErrStalled = errors.New("the server stopped sending")

// inClusterSuffixes end the names that only a cluster's own DNS knows, and so no proxy can reach.
var inClusterSuffixes = []string{".svc", ".cluster.local", ".harvester-system"}

// ClientOptions configures NewHTTPClient. The zero value works.
type ClientOptions struct {
	// CAFile names a PEM file of authorities to trust besides the system's.
	CAFile string
	// Username and Password are sent as basic credentials to the scheme, host and port of the
	// URL in Origin, and nowhere else, wherever a redirect leads.
	Username, Password string
	Origin             string
	// StallTimeout defaults to DefaultStallTimeout.
	StallTimeout time.Duration
}

// NewHTTPClient returns a client for long transfers: it has no deadline, and fails when the
// server is silent for too long. It honours HTTP_PROXY, HTTPS_PROXY and NO_PROXY, except for
// in-cluster names.
func NewHTTPClient(opts ClientOptions) (*http.Client, error) {
	stall := cmp.Or(opts.StallTimeout, DefaultStallTimeout)
	base := &http.Transport{
		Proxy:                 proxyFromEnvironment(),
		DialContext:           (&net.Dialer{Timeout: min(stall, 30*time.Second)}).DialContext,
		TLSHandshakeTimeout:   stall,
		ResponseHeaderTimeout: stall,
		IdleConnTimeout:       90 * time.Second,
		MaxIdleConnsPerHost:   32,
		DisableCompression:    true,
		WriteBufferSize:       64 << 10,
	}
	if opts.CAFile != "" {
		roots, err := loadRoots(opts.CAFile)
		if err != nil {
			return nil, err
		}
		base.TLSClientConfig = &tls.Config{RootCAs: roots, MinVersion: tls.VersionTLS12}
	}
	t := &transport{base: base, stall: stall, username: opts.Username, password: opts.Password}
	if opts.Username != "" || opts.Password != "" {
		origin, err := url.Parse(opts.Origin)
		if err != nil || origin.Host == "" {
			return nil, fmt.Errorf("%s: credentials need an http(s) URL to be sent to", RedactURL(opts.Origin))
		}
		t.origin = originOf(origin)
	}
	return &http.Client{Transport: t}, nil
}

var defaultClient = sync.OnceValue(func() *http.Client {
	client, _ := NewHTTPClient(ClientOptions{}) // only options can make it fail
	return client
})

func clientOrDefault(client *http.Client) *http.Client {
	if client == nil {
		return defaultClient()
	}
	return client
}

// RedactURL drops a URL's credentials, query and fragment, even if it is malformed.
func RedactURL(location string) string {
	if u, err := url.Parse(location); err == nil && u.Host != "" {
		return (&url.URL{Scheme: u.Scheme, Host: u.Host, Path: u.Path, RawPath: u.RawPath}).String()
	}
	scheme, rest, found := strings.Cut(location, "://")
	if !found {
		return location
	}
	rest, _, _ = strings.Cut(rest[strings.LastIndex(rest, "@")+1:], "?")
	return scheme + "://" + rest
}

func loadRoots(caFile string) (*x509.CertPool, error) {
	data, err := os.ReadFile(caFile)
	if err != nil {
		return nil, fmt.Errorf("%s: cannot read the CA file: %w", caFile, withoutPath(err))
	}
	roots, err := x509.SystemCertPool()
	if err != nil {
		roots = x509.NewCertPool()
	}
	// Windows exports certificates in binary unless told otherwise.
	if certificate, err := x509.ParseCertificate(data); err == nil {
		roots.AddCert(certificate)
		return roots, nil
	}
	if text, err := metadata.DecodeText(data); err != nil || !roots.AppendCertsFromPEM([]byte(text)) {
		return nil, fmt.Errorf("%s: holds no PEM certificate; give a file with a BEGIN CERTIFICATE block", caFile)
	}
	return roots, nil
}

func proxyFromEnvironment() func(*http.Request) (*url.URL, error) {
	proxyFor := httpproxy.FromEnvironment().ProxyFunc()
	return func(request *http.Request) (*url.URL, error) {
		host := strings.TrimSuffix(strings.ToLower(request.URL.Hostname()), ".")
		for _, suffix := range inClusterSuffixes {
			if strings.HasSuffix(host, suffix) {
				return nil, nil
			}
		}
		return proxyFor(request.URL)
	}
}

func originOf(u *url.URL) string {
	port := cmp.Or(u.Port(), map[string]string{"http": "80", "https": "443"}[u.Scheme])
	return u.Scheme + "://" + net.JoinHostPort(strings.ToLower(u.Hostname()), port)
}

// transport adds credentials and stall detection.
type transport struct {
	base                       *http.Transport
	stall                      time.Duration
	origin, username, password string
}

func (t *transport) RoundTrip(request *http.Request) (*http.Response, error) {
	ctx, cancel := context.WithCancelCause(request.Context())
	request = request.Clone(ctx)
	if t.origin == originOf(request.URL) && request.Header.Get("Authorization") == "" {
		request.SetBasicAuth(t.username, t.password)
	}
	// After a redirect, net/http tells the next host the last URL, with any token in its query.
	request.Header.Del("Referer")
	watch := newWatchdog(ctx, t.stall, cancel)
	if request.Body != nil && request.Body != http.NoBody {
		request.Body = &watchedUpload{request.Body, watch}
	}
	response, err := t.base.RoundTrip(request)
	watch.answered()
	if err != nil {
		err = watch.explain(err)
		cancel(nil)
		return nil, err
	}
	response.Body = &watchedBody{response.Body, watch}
	return response, nil
}

// CloseIdleConnections lets http.Client's method of that name through.
func (t *transport) CloseIdleConnections() { t.base.CloseIdleConnections() }
