package httpio

import (
	"errors"
	"net/url"
	"strings"
)

// ErrInvalidURL marks a URL that cannot be parsed or has no host.
var ErrInvalidURL = errors.New("not a valid URL; percent-encode any special characters in it")

// IsURL reports whether location begins with http:// or https://.
func IsURL(location string) bool {
	scheme, _, found := strings.Cut(location, "://")
	return found && (strings.EqualFold(scheme, "http") || strings.EqualFold(scheme, "https"))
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
