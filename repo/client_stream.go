package repo

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/cenkalti/backoff/v5"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/harvester-upgrade-repo/upgrade-repo/isotool"
	"github.com/harvester-upgrade-repo/upgrade-repo/metadata"
)

const maxRetryPause = 5 * time.Second

// OpenBlob streams a layer, config or manifest of the named image from offset on. A cut
// transfer is resumed and a 503 waited out. Checking the digest is left to the caller.
func (c *Client) OpenBlob(ctx context.Context, imageName string, blob ocispec.Descriptor, offset int64) (io.ReadCloser, error) {
	if offset == blob.Size {
		return http.NoBody, nil
	}
	repository, _ := metadata.SplitName(imageName)
	return c.openStream(ctx, c.base.JoinPath("v2", repository, "blobs", blob.Digest.String()), offset)
}

// OpenFile streams a file of the ISO from offset on, as OpenBlob does. If the file changes
// between two attempts, reading fails with isotool.ErrChanged.
func (c *Client) OpenFile(ctx context.Context, path string, offset int64) (io.ReadCloser, error) {
	return c.openStream(ctx, c.base.JoinPath(FilesPrefix, (&url.URL{Path: path}).EscapedPath()), offset)
}

func (c *Client) openStream(ctx context.Context, target *url.URL, offset int64) (io.ReadCloser, error) {
	s := &stream{ctx: ctx, client: c, target: target, offset: offset, wait: c.newWait()}
	if err := s.connect(); err != nil {
		return nil, err
	}
	return s, nil
}

// stream is a download that picks up where it was cut.
type stream struct {
	ctx    context.Context
	client *Client
	target *url.URL
	wait   *wait

	offset int64
	etag   string
	body   io.ReadCloser
	cut    error
}

func (s *stream) Read(p []byte) (int, error) {
	for {
		if s.cut != nil {
			if err := s.resume(); err != nil {
				return 0, err
			}
		}
		n, err := s.body.Read(p)
		s.offset += int64(n)
		if n > 0 {
			s.wait.advanced()
		}
		if err == nil || err == io.EOF { // a wrapped EOF is a cut
			return n, err
		}
		if s.cut = err; n > 0 {
			return n, nil
		}
	}
}

func (s *stream) resume() error {
	_ = s.body.Close()
	if err := s.wait.after(s.ctx, fmt.Errorf("%s: %w", isotool.RedactURL(s.target.String()), s.cut)); err != nil {
		return err
	}
	return s.connect()
}

func (s *stream) Close() error { return s.body.Close() }

func (s *stream) connect() error {
	for {
		err := s.request()
		if err == nil {
			return nil
		}
		if err := s.wait.after(s.ctx, err); err != nil {
			return err
		}
	}
}

func (s *stream) request() error {
	request, err := http.NewRequestWithContext(s.ctx, http.MethodGet, s.target.String(), nil)
	if err != nil {
		return lastingError{err}
	}
	request.Header.Set("Accept-Encoding", "identity")
	if s.offset > 0 {
		request.Header.Set("Range", fmt.Sprintf("bytes=%d-", s.offset))
	}
	response, err := s.client.do(request)
	if err != nil {
		return err
	}
	etag := response.Header.Get("ETag")
	if s.etag != "" && etag != s.etag {
		err = lastingError{fmt.Errorf("%s: %w", isotool.RedactURL(s.target.String()), isotool.ErrChanged)}
	} else if response.StatusCode != http.StatusPartialContent {
		_, err = io.CopyN(io.Discard, response.Body, s.offset) // a proxy dropped the Range
	} else if sent := response.Header.Get("Content-Range"); !strings.HasPrefix(sent, fmt.Sprintf("bytes %d-", s.offset)) {
		err = lastingError{fmt.Errorf("%s: asked for the bytes from %d and got %q; check any proxy on the way",
			isotool.RedactURL(s.target.String()), s.offset, sent)}
	}
	if err != nil {
		_ = response.Body.Close()
		return err
	}
	s.etag, s.body, s.cut = etag, response.Body, nil
	return nil
}

// lastingError marks a fault that trying again would not cure.
type lastingError struct{ error }

func (e lastingError) Unwrap() error { return e.error }

func worthRetrying(err error) bool {
	if status, ok := errors.AsType[*StatusError](err); ok {
		return status.Code == http.StatusTooManyRequests || status.Code == http.StatusRequestTimeout ||
			status.Code >= http.StatusBadGateway && status.Code <= http.StatusGatewayTimeout
	}
	_, lasting := errors.AsType[lastingError](err)
	_, untrusted := errors.AsType[*tls.CertificateVerificationError](err)
	return !lasting && !untrusted && !errors.Is(err, http.ErrSchemeMismatch)
}

// wait paces retries, and gives up on lack of progress rather than on a deadline.
type wait struct {
	client  *Client
	pauses  *backoff.ExponentialBackOff
	stalled time.Time // when the present run of failures began
}

func (c *Client) newWait() *wait {
	pauses := backoff.NewExponentialBackOff()
	pauses.InitialInterval, pauses.MaxInterval = indexPoll, maxRetryPause
	return &wait{client: c, pauses: pauses}
}

func (w *wait) advanced() { w.stalled = time.Time{} }

// after pauses following a failed attempt, or returns the error to give up with.
func (w *wait) after(ctx context.Context, cause error) error {
	if w.stalled.IsZero() {
		w.stalled = time.Now()
		w.pauses.Reset()
	}
	switch {
	case ctx.Err() != nil:
		return ctx.Err()
	case !worthRetrying(cause):
		return cause
	case time.Since(w.stalled) >= w.client.Patience:
		return fmt.Errorf("no progress for %s: %w; check the repo, then run this again", w.client.Patience, cause)
	case w.client.OnRetry != nil:
		w.client.OnRetry(cause)
	}
	select {
	case <-ctx.Done():
		return ctx.Err()
	case <-time.After(w.pauses.NextBackOff()):
		return nil
	}
}
