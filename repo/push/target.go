package push

import (
	"fmt"
	"net/http"
	"path"
	"strings"
	"sync/atomic"

	"github.com/distribution/reference"
	"github.com/google/go-containerregistry/pkg/name"

	"github.com/harvester-upgrade-repo/upgrade-repo/metadata"
	"github.com/harvester-upgrade-repo/upgrade-repo/repo/internal/registryhttp"
)

// Target is a registry, and a prefix for the repositories in it.
type Target struct {
	// Host may have a port.
	Host   string
	Prefix string
	// PlainHTTP allows a registry without TLS. Loopback registries may use plain HTTP without it.
	PlainHTTP bool
}

// ParseTarget parses REGISTRY[/PREFIX], which may start with https:// or, for PlainHTTP, http://.
func ParseTarget(text string) (Target, error) {
	if strings.Contains(text, "@") {
		return Target{}, ErrCredentialsInTarget
	}
	rest, plain := strings.CutPrefix(text, "http://")
	host, prefix, _ := strings.Cut(strings.TrimPrefix(rest, "https://"), "/")
	target := Target{Host: host, Prefix: strings.Trim(prefix, "/"), PlainHTTP: plain}
	_, hostErr := name.NewRegistry(host, name.StrictValidation)
	_, prefixErr := reference.WithName(path.Join("registry.invalid", target.Prefix, "image"))
	if hostErr != nil || strings.HasSuffix(host, ":") || prefixErr != nil || path.Clean("/"+target.Prefix) != "/"+target.Prefix {
		return Target{}, fmt.Errorf("%q is not a registry with an optional lower-case prefix, such as harbor.example.com/harvester", text)
	}
	return target, nil
}

// URL returns the registry's URL, without the prefix.
func (t Target) URL() string {
	if t.PlainHTTP {
		return "http://" + t.Host
	}
	return "https://" + t.Host
}

// reference drops the image's origin host, because containerd asks a mirror for the path alone.
func (t Target) reference(image string) (name.Reference, error) {
	var options []name.Option
	if t.PlainHTTP {
		options = append(options, name.Insecure)
	}
	registry, err := name.NewRegistry(t.Host, options...)
	if err != nil {
		return nil, err
	}
	repository, tag := metadata.SplitName(image)
	_, bare, _ := strings.Cut(repository, "/")
	if strings.Contains(tag, ":") {
		return registry.Repo(t.Prefix, bare).Digest(tag), nil
	}
	return registry.Repo(t.Prefix, bare).Tag(tag), nil
}

// schemeGuard keeps to the scheme that the registry has first answered on.
type schemeGuard struct {
	host    string
	next    http.RoundTripper
	settled atomic.Pointer[string]
}

func newSchemeGuard(target Target, next http.RoundTripper) *schemeGuard {
	if !target.PlainHTTP {
		next = registryhttp.TLSOnly{RoundTripper: next}
	}
	return &schemeGuard{host: target.Host, next: next}
}

func (g *schemeGuard) settle(plain bool) {
	scheme := "https"
	if plain {
		scheme = "http"
	}
	g.settled.Store(&scheme)
}

func (g *schemeGuard) url(target Target) string {
	if scheme := g.settled.Load(); scheme != nil {
		return *scheme + "://" + target.Host
	}
	return target.URL()
}

func (g *schemeGuard) RoundTrip(request *http.Request) (*http.Response, error) {
	if scheme := g.settled.Load(); scheme != nil && request.URL.Host == g.host {
		request = request.Clone(request.Context())
		request.URL.Scheme = *scheme
	}
	return g.next.RoundTrip(request)
}
