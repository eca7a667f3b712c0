package httpio

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"strings"
	"sync"
	"time"

	"golang.org/x/net/http/httpproxy"
)

// DefaultStallTimeout is how long a server may send nothing before a request fails.
const DefaultStallTimeout = time.Minute

// ErrStalled marks a request that failed because the server stopped sending.
var ErrStalled = errors.New("the server stopped sending")

// inClusterSuffixes end the names that only a cluster's own DNS knows. A proxy cannot reach them.
var inClusterSuffixes = []string{".svc", ".cluster.local", ".harvester-system"}

// ClientOptions configures NewClient. The zero value works.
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

// NewClient returns a client for long transfers: it has no deadline, and fails when the
// server is silent for too long. It honours HTTP_PROXY, HTTPS_PROXY and NO_PROXY, except for
// in-cluster names.
func NewClient(opts ClientOptions) (*http.Client, error) {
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
	base.TLSClientConfig = &tls.Config{MinVersion: tls.VersionTLS12}
	if opts.CAFile != "" {
		roots, err := loadRoots(opts.CAFile)
		if err != nil {
			return nil, err
		}
		base.TLSClientConfig.RootCAs = roots
	}
	if opts.CertFile != "" {
		certificate, err := loadClientCertificate(opts.CertFile, opts.KeyFile)
		if err != nil {
			return nil, err
		}
		base.TLSClientConfig.Certificates = []tls.Certificate{*certificate}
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
	client, _ := NewClient(ClientOptions{}) // Only options can make it fail.
	return client
})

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
	// After a redirect, net/http would send the previous URL as Referer, with any token in its query.
	request.Header.Del("Referer")
	watch := newWatchdog(ctx, t.stall, cancel)
	if request.Body != nil && request.Body != http.NoBody {
		request.Body = &watchedUpload{request.Body, watch}
	}
	response, err := t.base.RoundTrip(request)
	watch.gotResponse()
	if err != nil {
		err = watch.explain(err)
		cancel(nil)
		return nil, err
	}
	response.Body = &watchedBody{response.Body, watch}
	return response, nil
}

// CloseIdleConnections is called by the http.Client method of the same name.
func (t *transport) CloseIdleConnections() { t.base.CloseIdleConnections() }
