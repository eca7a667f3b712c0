package pull

import (
	"cmp"
	"crypto/tls"
	"errors"
	"fmt"
	"net/http"
	"strings"

	"github.com/google/go-containerregistry/pkg/v1/remote/transport"
)

// The failures that another attempt cures only with other Options.
var (
	ErrNoTLS      = errors.New("the registry does not speak TLS")
	ErrNoPlatform = errors.New("it is not built for the platforms that were asked for")
	ErrIncomplete = errors.New("its index lists more than the registry has")
	ErrReferrers  = errors.New("it was pulled, but not all that is attached to it")
)

// refusal is a registry's or a token service's answer with an error status.
type refusal struct {
	status int
	// detail is what the registry said. An HTML page or a signed URL never gets in.
	detail string
	host   string
}

// StatusCode lets httpio's retry rule judge the answer.
func (r *refusal) StatusCode() int { return r.status }

func (r *refusal) Error() string {
	next := "run it again later"
	switch r.status {
	case http.StatusUnauthorized, http.StatusForbidden:
		// Registries answer this for a repository that does not exist, too.
		next = "check the name, or run `docker login " + r.host + "`"
	case http.StatusNotFound:
		next = "check the name and its tag"
	case http.StatusTooManyRequests:
		next = "run it again later, or raise the limit with `docker login " + r.host + "`"
	default:
		if r.status < http.StatusInternalServerError {
			next = "check that " + r.host + " is a registry, and any proxy on the way"
		}
	}
	return fmt.Sprintf("%s answered %d %s; %s", r.host, r.status, cmp.Or(r.detail, http.StatusText(r.status)), next)
}

// explain returns the plain cause of an error of go-containerregistry, and any other as it is.
func explain(host string, err error) error {
	// A ping tries HTTPS and HTTP. A certificate's fault says more than the HTTP answer beside it.
	if untrusted, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		return untrusted
	}
	answer, ok := errors.AsType[*transport.Error](err)
	if !ok {
		return err
	}
	refused := &refusal{status: answer.StatusCode, host: host}
	if len(answer.Errors) > 0 {
		refused.detail = fmt.Sprintf("%.300s", strings.Join(strings.Fields(answer.Errors[0].Message), " "))
	}
	return refused
}

// statusOf returns the status of a refusal, or 0 for any other error.
func statusOf(err error) int {
	if refused, ok := errors.AsType[*refusal](err); ok {
		return refused.status
	}
	return 0
}

// isAbsent reports an answer to a look for something optional that means "there is none".
// Registries say that with many codes, such as 400, 403, 404, 405 and 406.
func isAbsent(err error) bool {
	status := statusOf(err)
	return status == http.StatusNotImplemented ||
		status/100 == 4 && status != http.StatusTooManyRequests && status != http.StatusRequestTimeout
}
