package isotool

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"time"

	"github.com/cenkalti/backoff/v5"

	"github.com/harvester-upgrade-repo/upgrade-repo/isotool/httpio"
)

// retryPolicy bounds the tries in a row that move no new byte. Pauses double from firstPause.
type retryPolicy struct {
	tries      uint
	firstPause time.Duration
}

// readRetries gives up after about 8 s of pauses, since a client is usually waiting.
var readRetries = retryPolicy{tries: 6, firstPause: 250 * time.Millisecond}

func (p retryPolicy) or(fallback retryPolicy) retryPolicy {
	if p.tries == 0 {
		return fallback
	}
	return p
}

// run calls try until it succeeds, fails with a backoff.Permanent error or has no tries left.
func (p retryPolicy) run(ctx context.Context, try func() error) error {
	pauses := backoff.NewExponentialBackOff()
	pauses.InitialInterval, pauses.Multiplier, pauses.MaxInterval = p.firstPause, 2, 30*time.Second
	_, err := backoff.Retry(ctx, func() (struct{}, error) { return struct{}{}, try() },
		backoff.WithBackOff(pauses), backoff.WithMaxTries(p.tries), backoff.WithMaxElapsedTime(0))
	if permanent, ok := errors.AsType[*backoff.PermanentError](err); ok {
		return permanent.Err
	}
	return err
}

// get sends a GET for the URL's bytes as stored. Its errors do not repeat the URL, which may
// hold a secret, and are marked permanent where another try cannot help.
func get(ctx context.Context, client *http.Client, location string, header http.Header) (*http.Response, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, location, nil)
	if err != nil || request.URL.Host == "" {
		return nil, backoff.Permanent(errors.New("not a valid URL; percent-encode any special characters in it"))
	}
	request.Header = header
	request.Header.Set("Accept-Encoding", "identity")
	response, err := httpio.Do(client, request)
	if urlErr, ok := errors.AsType[*url.Error](err); ok {
		err = urlErr.Err
	}
	if _, untrusted := errors.AsType[*tls.CertificateVerificationError](err); untrusted {
		return nil, backoff.Permanent(fmt.Errorf("%w; give the server's CA with --ca-file", err))
	}
	if errors.Is(err, http.ErrSchemeMismatch) {
		return nil, backoff.Permanent(fmt.Errorf("%w; use http://", err))
	}
	return response, err
}

// statusError explains a response that carries none of the file.
func statusError(response *http.Response) error {
	answered := fmt.Sprintf("the server answered %d %s", response.StatusCode, http.StatusText(response.StatusCode))
	switch code := response.StatusCode; {
	case code == http.StatusUnauthorized, code == http.StatusForbidden, code == http.StatusProxyAuthRequired:
		return backoff.Permanent(fmt.Errorf("%s; check the credentials", answered))
	case code == http.StatusRequestTimeout, code == http.StatusTooManyRequests, code >= 500:
		return fmt.Errorf("%s; try again later", answered)
	}
	return backoff.Permanent(fmt.Errorf("%s; check the URL", answered))
}
