package push

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net/http"

	"github.com/google/go-containerregistry/pkg/v1/remote/transport"

	"github.com/harvester-upgrade-repo/upgrade-repo/isotool"
	"github.com/harvester-upgrade-repo/upgrade-repo/repo"
	"github.com/harvester-upgrade-repo/upgrade-repo/repo/internal/registryhttp"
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
	// ErrClientCertificate marks a registry that was shown no client certificate, or refused the one shown.
	ErrClientCertificate = errors.New("the registry wants a valid client certificate")
	// ErrTooLarge marks a blob that is over the limit of the registry or of a proxy.
	ErrTooLarge = errors.New("it is too large for the registry or its proxy")
	// ErrTagTaken marks a tag that holds something else, and that cannot or must not be moved.
	ErrTagTaken = errors.New("the tag was left as it is")
)

// stepError says what was being done when a request failed.
type stepError struct {
	step string
	error
}

func (e stepError) Unwrap() error { return e.error }

// connectError is a failure of the first request.
type connectError struct{ error }

func (e connectError) Unwrap() error { return e.error }

// sourceError is a failure to read the catalog, which the registry has no part in.
type sourceError struct{ error }

func (e sourceError) Unwrap() error { return e.error }

// pastLogin reports an error that the registry sent without objecting to the credentials.
func pastLogin(err error) bool {
	status := registryhttp.Status(err)
	return status != 0 && status != http.StatusUnauthorized && !registryhttp.MayPass(err)
}

// refusesManifest reports a refusal of the manifest itself, and not of its tag.
func refusesManifest(err error) bool {
	return registryhttp.HasCode(err, transport.ManifestInvalidErrorCode) || registryhttp.Status(err) == http.StatusUnsupportedMediaType ||
		registryhttp.HasCode(err, transport.ManifestBlobUnknownErrorCode)
}

// explain puts a failure on one line, with its destination and its kind.
func (p *pusher) explain(image Image, err error) error {
	_, damaged := errors.AsType[*repo.ArchiveError](err)
	if _, unread := errors.AsType[sourceError](err); err == nil || damaged || unread || errors.Is(err, isotool.ErrRead) || errors.Is(err, context.Canceled) {
		return err
	}
	if failed, ok := errors.AsType[stepError](err); ok {
		return fmt.Errorf("%s: %s: %w", image.Destination, failed.step, p.classify(failed.error))
	}
	return fmt.Errorf("%s: %w", image.Destination, p.classify(err))
}

func (p *pusher) classify(err error) error {
	cause, status := registryhttp.Describe(err), registryhttp.Status(err)
	untrusted, badCertificate := errors.AsType[*tls.CertificateVerificationError](err)
	_, connecting := errors.AsType[connectError](err)
	switch {
	case errors.Is(err, ErrTagTaken), errors.Is(err, ErrPartialIndex):
		return err
	case badCertificate:
		return fmt.Errorf("%w: %w", ErrUntrusted, untrusted.Err)
	case registryhttp.WantsClientCertificate(err):
		return ErrClientCertificate
	case connecting && errors.Is(err, http.ErrSchemeMismatch) && status == 0:
		return ErrNoTLS
	case status == http.StatusUnauthorized, status == http.StatusForbidden:
		return fmt.Errorf("%w: %s; give credentials or run `docker login %s`", ErrDenied, cause, p.target.Host)
	case status == http.StatusTooManyRequests:
		return fmt.Errorf("%s; once its rate limit allows, run it again to carry on", cause)
	case connecting && (status == 0 || !registryhttp.MayPass(err)):
		return fmt.Errorf("no registry answers there: %s; check the address, and any proxy", cause)
	case registryhttp.MayPass(err):
		return fmt.Errorf("%s; run it again to carry on", cause)
	case status == http.StatusRequestEntityTooLarge:
		return fmt.Errorf("%w: %s; raise or lift the proxy's limit on a request's size (client_max_body_size in nginx), as larger blobs may follow", ErrTooLarge, cause)
	case status == http.StatusNotFound && !registryhttp.HasCode(err, transport.ManifestUnknownErrorCode):
		return fmt.Errorf("%w: %s", ErrNoRepository, cause)
	case errors.As(err, new(verbatimRefusal)):
		return fmt.Errorf("%s; check that the registry accepts this kind of artifact", cause)
	case registryhttp.HasCode(err, transport.ManifestInvalidErrorCode) && !p.OriginalLayers:
		return fmt.Errorf("%w: %s", ErrManifestRefused, cause)
	case status == http.StatusInsufficientStorage:
		return fmt.Errorf("%s; free some of the registry's storage first", cause)
	case status == http.StatusMethodNotAllowed:
		return fmt.Errorf("%s; it is read-only or a pull-through cache, so push to another", cause)
	case status != 0:
		return fmt.Errorf("%s; check the registry's log, and its quotas and rules for this repository", cause)
	}
	return errors.New(cause)
}
