// Package respond writes JSON answers, redirects and errors. An error takes the form that the
// clients of the request's path expect: the API's JSON, the registry's JSON, or plain text.
package respond

import (
	"encoding/json"
	"net/http"
	"net/url"
	"path"
	"regexp"
	"strconv"

	"github.com/google/go-containerregistry/pkg/v1/remote/transport"

	"github.com/harvester-upgrade-repo/upgrade-repo/repo/api"
)

const retryAfterSeconds = "5"

var (
	apiPath      = regexp.MustCompile(`^(/releases/[^/]+)?/api/`)
	registryPath = regexp.MustCompile(`^(/releases/[^/]+)?/v2(/|$)`)
)

// IsRegistryPath reports whether a path belongs to the registry, at the root or of one release.
func IsRegistryPath(path string) bool { return registryPath.MatchString(path) }

// JSON answers with value. It sets Content-Length itself, so that HEAD and GET have the same headers.
func JSON[T any](w http.ResponseWriter, status int, value T) {
	text, err := json.Marshal(value)
	if err != nil {
		http.Error(w, err.Error(), http.StatusInternalServerError)
		return
	}
	text = append(text, '\n')
	w.Header().Set("Content-Type", "application/json")
	w.Header().Set("Content-Length", strconv.Itoa(len(text)))
	w.WriteHeader(status)
	_, _ = w.Write(text) // This fails only if the client has disconnected.
}

// Error answers with an error, in the form that belongs to the request's path.
func Error(w http.ResponseWriter, r *http.Request, status int, message string) {
	setRetryAfter(w, status)
	switch {
	case apiPath.MatchString(r.URL.Path):
		JSON(w, status, api.Error{Message: message})
	case IsRegistryPath(r.URL.Path):
		code := transport.UnsupportedErrorCode
		if status == http.StatusUnauthorized {
			code = transport.UnauthorizedErrorCode
		}
		RegistryError(w, status, transport.Diagnostic{Code: code, Message: message})
	default:
		http.Error(w, message, status)
	}
}

// registryErrorBody is used in place of transport.Error, which would also encode its StatusCode
// and Request.
type registryErrorBody struct {
	Errors []transport.Diagnostic `json:"errors"`
}

// RegistryError answers with an error in the form of the OCI distribution spec.
func RegistryError(w http.ResponseWriter, status int, diagnostic transport.Diagnostic) {
	SetRegistryVersion(w)
	setRetryAfter(w, status)
	JSON(w, status, registryErrorBody{Errors: []transport.Diagnostic{diagnostic}})
}

// SetRegistryVersion sets the header by which Docker clients recognise a registry.
func SetRegistryVersion(w http.ResponseWriter) {
	w.Header().Set("Docker-Distribution-Api-Version", "registry/2.0")
}

func setRetryAfter(w http.ResponseWriter, status int) {
	if status == http.StatusServiceUnavailable {
		w.Header().Set("Retry-After", retryAfterSeconds)
	}
}

// AddTrailingSlash redirects to the same path with a slash at its end. Unlike that of
// http.Redirect, the location is relative, so it also works behind a proxy's path prefix.
func AddTrailingSlash(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Location", RelativeLink(path.Base(r.URL.Path)+"/"))
	w.WriteHeader(http.StatusMovedPermanently)
}

// RelativeLink escapes a file name so that no part of it is read as a URL's scheme or query.
func RelativeLink(name string) string { return (&url.URL{Path: name}).String() }
