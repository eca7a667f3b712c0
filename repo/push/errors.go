package push

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"

	"github.com/google/go-containerregistry/pkg/v1/remote/transport"

	"github.com/harvester-upgrade-repo/upgrade-repo/repo"
)

// ErrCredentialsInTarget is ParseTarget's answer to an address with an @ in it.
var ErrCredentialsInTarget = errors.New("the registry's address must not hold credentials or a digest")

// The failures of Run that another attempt cures only with other Options or another Target.
var (
	ErrUntrusted       = errors.New("the registry's certificate is not trusted")
	ErrNoTLS           = errors.New("the registry does not speak TLS")
	ErrDenied          = errors.New("access was denied")
	ErrNoRepository    = errors.New("the registry has no such repository")
	ErrManifestRefused = errors.New("the registry refused a manifest with zstd layers")
)

// pastLogin reports an error that the registry sent without objecting to the credentials.
func pastLogin(err error) bool {
	refusal, ok := errors.AsType[*transport.Error](err)
	return ok && refusal.StatusCode != http.StatusUnauthorized
}

// explain puts a failure on one line, with its destination and its kind.
func (p *pusher) explain(image Image, err error) error {
	if _, damaged := errors.AsType[*repo.ArchiveError](err); err == nil || damaged || errors.Is(err, context.Canceled) {
		return err
	}
	return fmt.Errorf("%s: %w", image.Destination, p.classify(err))
}

func (p *pusher) classify(err error) error {
	cause := strings.Join(strings.Fields(err.Error()), " ")
	refusal, refused := errors.AsType[*transport.Error](err)
	switch {
	// go-containerregistry joins the errors of its HTTPS and HTTP attempts as text, which loses their types.
	case strings.Contains(cause, "x509:"):
		cause, _, _ = strings.Cut(cause[strings.Index(cause, "x509:"):], ";")
		return fmt.Errorf("%w: %s", ErrUntrusted, cause)
	case strings.Contains(cause, "HTTP response to HTTPS client") && !refused:
		return ErrNoTLS
	case !refused:
	case refusal.StatusCode == http.StatusUnauthorized, refusal.StatusCode == http.StatusForbidden:
		return fmt.Errorf("%w: the registry answered %d %s; give credentials or run `docker login %s`",
			ErrDenied, refusal.StatusCode, http.StatusText(refusal.StatusCode), p.target.Host)
	case refusal.StatusCode == http.StatusNotFound:
		return fmt.Errorf("%w: %s", ErrNoRepository, cause)
	case strings.Contains(cause, string(transport.ManifestInvalidErrorCode)) && !p.OriginalLayers:
		return fmt.Errorf("%w: %s", ErrManifestRefused, cause)
	}
	return fmt.Errorf("%s; run it again to carry on", cause)
}
