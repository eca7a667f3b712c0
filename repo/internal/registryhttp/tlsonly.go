package registryhttp

import (
	"errors"
	"net"
	"net/http"
)

// ErrPlainHTTP is TLSOnly's refusal.
var ErrPlainHTTP = errors.New("plain HTTP was not asked for")

// TLSOnly stops go-containerregistry from falling back to plain HTTP, credentials and all,
// which it does for every private address. Loopback registries may use plain HTTP.
type TLSOnly struct{ http.RoundTripper }

// RoundTrip implements http.RoundTripper.
func (t TLSOnly) RoundTrip(request *http.Request) (*http.Response, error) {
	if host := request.URL.Hostname(); request.URL.Scheme == "http" && host != "localhost" && !net.ParseIP(host).IsLoopback() {
		if request.Body != nil {
			_ = request.Body.Close()
		}
		return nil, ErrPlainHTTP
	}
	return t.RoundTripper.RoundTrip(request)
}
