package mirror

import (
	"net/url"
	"path"
	"strings"
)

const (
	dockerHub     = "docker.io"
	dockerHubHost = "registry-1.docker.io"
	wildcard      = "*"
)

// endpoint is the server's URL for RKE2, which adds /v2 only to a URL without a path.
func (r *renderer) endpoint() string {
	if r.server.Path == "" {
		return r.server.String()
	}
	return r.server.JoinPath("v2").String()
}

// parseEndpoint reads an endpoint as RKE2 does. The scheme is optional, and a path takes the
// place of /v2.
func parseEndpoint(endpoint string) (*url.URL, error) {
	if !strings.Contains(endpoint, "://") {
		endpoint = "//" + endpoint
	}
	parsed, err := url.Parse(endpoint)
	if err != nil {
		return nil, err
	}
	if parsed.Path = path.Join("/", parsed.Path); parsed.Path == "/" {
		parsed.Path = "/v2"
	}
	return parsed, nil
}

// sameEndpoint reports whether two spellings name one endpoint.
func sameEndpoint(a, b string) bool {
	canonical := func(endpoint string) string {
		parsed, err := parseEndpoint(endpoint)
		if err != nil {
			return endpoint
		}
		if parsed.Scheme == "" {
			parsed.Scheme = "https"
		}
		if parsed.Host == dockerHubHost {
			parsed.Host = dockerHub
		}
		return parsed.String()
	}
	return canonical(a) == canonical(b)
}

// underPrefix returns the endpoint at which every repository has prefix before its path.
func underPrefix(endpoint, prefix string) string {
	parsed, err := parseEndpoint(endpoint)
	if err != nil || prefix == "" {
		return endpoint // RKE2 ignores an endpoint that it cannot parse.
	}
	return strings.TrimPrefix(parsed.JoinPath(prefix).String(), "//")
}

// withoutLogin returns an endpoint without the user name and password that it may hold.
func withoutLogin(endpoint string) string {
	at := strings.LastIndex(endpoint, "@")
	if at < 0 {
		return endpoint
	}
	if scheme, _, found := strings.Cut(endpoint[:at], "://"); found {
		return scheme + "://" + endpoint[at+1:]
	}
	return endpoint[at+1:]
}
