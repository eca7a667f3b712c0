package server

import (
	"errors"
	"net/http"

	"github.com/harvester-upgrade-repo/upgrade-repo/isotool"
	"github.com/harvester-upgrade-repo/upgrade-repo/repo"
)

// errorCode is a code of the OCI distribution spec, or for 5xx one of Docker's registry.
type errorCode string

const (
	codeBlobUnknown     errorCode = "BLOB_UNKNOWN"
	codeDigestInvalid   errorCode = "DIGEST_INVALID"
	codeManifestUnknown errorCode = "MANIFEST_UNKNOWN"
	codeNameInvalid     errorCode = "NAME_INVALID"
	codeNameUnknown     errorCode = "NAME_UNKNOWN"
	codeUnauthorized    errorCode = "UNAUTHORIZED"
	codeUnsupported     errorCode = "UNSUPPORTED"
	codeUnavailable     errorCode = "UNAVAILABLE"
	codeUnknown         errorCode = "UNKNOWN"
)

type registryError struct {
	status  int
	code    errorCode
	message string
}

func (e *registryError) Error() string { return e.message }

type errorBody struct {
	Errors []errorEntry `json:"errors"`
}

type errorEntry struct {
	Code    errorCode `json:"code"`
	Message string    `json:"message"`
}

// unknownAs gives repo.ErrUnknown the code for what was being looked up.
func unknownAs(code errorCode, err error) error {
	if errors.Is(err, repo.ErrUnknown) {
		return &registryError{http.StatusNotFound, code, err.Error()}
	}
	return err
}

func asRegistryError(err error) *registryError {
	if known, ok := errors.AsType[*registryError](err); ok {
		return known
	}
	if _, ambiguous := errors.AsType[*repo.AmbiguousError](err); ambiguous {
		return &registryError{http.StatusBadRequest, codeNameInvalid, err.Error()}
	}
	archive, ok := errors.AsType[*repo.ArchiveError](err)
	if ok && archive.Temporary || errors.Is(err, repo.ErrIndexing) || errors.Is(err, isotool.ErrRead) {
		return &registryError{http.StatusServiceUnavailable, codeUnavailable, err.Error()}
	}
	return &registryError{http.StatusInternalServerError, codeUnknown, err.Error()}
}

func codeForStatus(status int) errorCode {
	if status == http.StatusUnauthorized {
		return codeUnauthorized
	}
	return codeUnsupported
}

func writeRegistryError(w http.ResponseWriter, err *registryError) {
	announceRegistry(w)
	if err.status == http.StatusServiceUnavailable {
		w.Header().Set("Retry-After", retryAfterSeconds)
	}
	writeJSON(w, err.status, errorBody{[]errorEntry{{err.code, err.message}}})
}
