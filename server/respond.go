package server

import (
	"encoding/json"
	"net/http"
	"regexp"
	"strconv"

	"github.com/harvester-upgrade-repo/upgrade-repo/repo/api"
)

const retryAfterSeconds = "5"

var (
	apiPath      = regexp.MustCompile(`^(/releases/[^/]+)?/api/`)
	registryPath = regexp.MustCompile(`^(/releases/[^/]+)?/v2(/|$)`)
)

// writeJSON sets Content-Length itself, so that HEAD and GET have the same headers.
func writeJSON[T any](w http.ResponseWriter, status int, value T) {
	text, err := json.Marshal(value)
	if err != nil {
		http.Error(w, err.Error(), http.StatusInternalServerError)
		return
	}
	text = append(text, '\n')
	w.Header().Set("Content-Type", "application/json")
	w.Header().Set("Content-Length", strconv.Itoa(len(text)))
	w.WriteHeader(status)
	_, _ = w.Write(text) // a client that has gone needs no answer
}

// refuse answers with an error, in the form that the clients of the request's path read.
func refuse(w http.ResponseWriter, r *http.Request, status int, message string) {
	if status == http.StatusServiceUnavailable {
		w.Header().Set("Retry-After", retryAfterSeconds)
	}
	switch {
	case apiPath.MatchString(r.URL.Path):
		writeJSON(w, status, api.Error{Message: message})
	case registryPath.MatchString(r.URL.Path):
		writeRegistryError(w, &registryError{status, codeForStatus(status), message})
	default:
		http.Error(w, message, status)
	}
}
