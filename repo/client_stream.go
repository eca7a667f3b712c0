package repo

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"

	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/harvester-upgrade-repo/upgrade-repo/isotool/httpio"
	"github.com/harvester-upgrade-repo/upgrade-repo/metadata"
)

// OpenBlob streams a layer, config or manifest of the named image from offset on. It resumes a
// broken transfer and waits out a 503. Checking the digest is left to the caller.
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
	s := &stream{location: httpio.RedactURL(target.String())}
	var err error
	s.reader, err = httpio.Open(ctx, httpio.Request{
		Client: c.http, URL: target.String(), Offset: offset, Limits: c.retryLimits(),
		OnRetry: func(cause error) {
			if c.OnRetry != nil {
				c.OnRetry(s.withLocation(cause))
			}
		},
		Refusal: func(response *http.Response) error { return newStatusError(s.location, response) },
	})
	if err != nil {
		return nil, s.withLocation(err)
	}
	return s, nil
}

// stream adds the URL to the errors of an httpio.Reader.
type stream struct {
	reader   *httpio.Reader
	location string
}

func (s *stream) Read(p []byte) (int, error) {
	n, err := s.reader.Read(p)
	if err != nil && !errors.Is(err, io.EOF) {
		err = s.withLocation(err)
	}
	return n, err
}

func (s *stream) Close() error { return s.reader.Close() }

func (s *stream) withLocation(err error) error {
	if _, hasLocation := errors.AsType[*StatusError](err); hasLocation {
		return err
	}
	return fmt.Errorf("%s: %w", s.location, err)
}
