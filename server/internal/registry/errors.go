package registry

import (
	"errors"
	"net/http"

	"github.com/google/go-containerregistry/pkg/v1/remote/transport"

	"github.com/harvester-upgrade-repo/upgrade-repo/isotool"
	"github.com/harvester-upgrade-repo/upgrade-repo/repo"
	"github.com/harvester-upgrade-repo/upgrade-repo/server/internal/respond"
)

// statusError is an error with the HTTP status and the registry error code to answer it with.
type statusError struct {
	status     int
	diagnostic transport.Diagnostic
}

func newError(status int, code transport.ErrorCode, message string) *statusError {
	return &statusError{status, transport.Diagnostic{Code: code, Message: message}}
}

func (e *statusError) Error() string { return e.diagnostic.Message }

// notFoundAs turns repo.ErrUnknown into a 404 with the given code, and leaves other errors alone.
func notFoundAs(code transport.ErrorCode, err error) error {
	if errors.Is(err, repo.ErrUnknown) {
		return newError(http.StatusNotFound, code, err.Error())
	}
	return err
}

// classify chooses the status and the code for any error.
func classify(err error) *statusError {
	if classified, ok := errors.AsType[*statusError](err); ok {
		return classified
	}
	if _, ambiguous := errors.AsType[*repo.AmbiguousError](err); ambiguous {
		return newError(http.StatusBadRequest, transport.NameInvalidErrorCode, err.Error())
	}
	archive, ok := errors.AsType[*repo.ArchiveError](err)
	if ok && archive.Temporary || errors.Is(err, repo.ErrIndexing) || errors.Is(err, isotool.ErrRead) {
		return newError(http.StatusServiceUnavailable, transport.UnavailableErrorCode, err.Error())
	}
	return newError(http.StatusInternalServerError, transport.UnknownErrorCode, err.Error())
}

func writeError(w http.ResponseWriter, err error) {
	classified := classify(err)
	respond.RegistryError(w, classified.status, classified.diagnostic)
}
