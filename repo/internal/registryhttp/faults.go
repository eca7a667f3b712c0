package registryhttp

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"unicode"

	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/remote/transport"

	"github.com/harvester-upgrade-repo/upgrade-repo/isotool/httpio"
)

// maxMessage bounds the registry's own words in an error.
const maxMessage = 300

// Options makes go-containerregistry send through t and try everything once. Retry does the rest.
func Options(t http.RoundTripper) []remote.Option {
	return []remote.Option{
		remote.WithTransport(t), remote.WithUserAgent("isotool"),
		remote.WithRetryBackoff(remote.Backoff{Steps: 1}), remote.WithRetryStatusCodes(),
	}
}

// Retry repeats an operation on a registry after a fault that may pass within seconds.
func Retry(ctx context.Context, limits httpio.Limits, operation func() error) error {
	retrier, renewed := httpio.Retrier{Limits: limits}, false
	return retrier.Do(ctx, func() error {
		err := operation()
		switch {
		case err == nil:
			return nil
		case refusedToken(err) && !renewed:
			// A new token can expire too, while its request waits for a rate limit.
			renewed = true
			return err
		case !MayPass(err), Status(err) == http.StatusTooManyRequests, errors.Is(err, httpio.ErrStalled):
			return httpio.Permanent(err) // The last two have been waited for already.
		}
		return err
	})
}

func refusedToken(err error) bool {
	refusal, ok := errors.AsType[*transport.Error](err)
	return ok && refusal.StatusCode == http.StatusUnauthorized && refusal.Request != nil &&
		strings.HasPrefix(refusal.Request.Header.Get("Authorization"), "Bearer ")
}

// MayPass reports whether the same request could succeed later with nothing changed.
func MayPass(err error) bool {
	switch Status(err) {
	case 0:
	case http.StatusRequestTimeout, http.StatusTooManyRequests, http.StatusInternalServerError,
		http.StatusBadGateway, http.StatusServiceUnavailable, http.StatusGatewayTimeout:
		return true
	default:
		// The registry has lost the upload, as it does in a restart.
		return HasCode(err, transport.BlobUploadUnknownErrorCode) || HasCode(err, transport.BlobUploadInvalidErrorCode)
	}
	if network, ok := errors.AsType[*net.OpError](err); ok {
		return network.Op != tlsAlert
	}
	_, failedToSend := errors.AsType[*url.Error](err)
	timeout, ok := errors.AsType[net.Error](err)
	return errors.Is(err, httpio.ErrStalled) || errors.Is(err, io.ErrUnexpectedEOF) || failedToSend && errors.Is(err, io.EOF) || ok && timeout.Timeout()
}

// tlsAlert is the operation that crypto/tls names in the error for an alert from the server.
const tlsAlert = "remote error"

// WantsClientCertificate reports a server that refused us for our certificate, or for having none.
// Most say so in the handshake, and nginx with a page.
func WantsClientCertificate(err error) bool {
	if alert, ok := errors.AsType[*net.OpError](err); ok && alert.Op == tlsAlert {
		return strings.Contains(alert.Err.Error(), "certificate")
	}
	refusal, ok := errors.AsType[*transport.Error](err)
	return ok && len(refusal.Errors) == 0 && strings.Contains(refusal.Error(), "SSL certificate")
}

// Status returns the HTTP status with which the registry refused, or 0 for any other error.
func Status(err error) int {
	if refusal, ok := errors.AsType[*transport.Error](err); ok {
		return refusal.StatusCode
	}
	return 0
}

// HasCode reports whether the registry refused with that error code.
func HasCode(err error, code transport.ErrorCode) bool {
	refusal, ok := errors.AsType[*transport.Error](err)
	return ok && slices.ContainsFunc(refusal.Errors, func(d transport.Diagnostic) bool { return d.Code == code })
}

// Describe puts an error on one line. It leaves out web pages, and URLs, whose query may hold a secret.
func Describe(err error) string {
	refusal, ok := errors.AsType[*transport.Error](err)
	if !ok {
		if failed, ok := errors.AsType[*url.Error](err); ok {
			err = failed.Err
		}
		return oneLine(err.Error())
	}
	text := fmt.Sprintf("the registry answered %d %s", refusal.StatusCode, http.StatusText(refusal.StatusCode))
	if len(refusal.Errors) > 0 {
		first := refusal.Errors[0]
		text += " (" + oneLine(strings.TrimSuffix(string(first.Code)+": "+first.Message, ": ")) + ")"
	}
	return text
}

func oneLine(text string) string {
	printable := strings.Map(func(r rune) rune {
		if !unicode.IsPrint(r) {
			return ' '
		}
		return r
	}, text)
	return fmt.Sprintf("%.*s", maxMessage, strings.Join(strings.Fields(printable), " "))
}
