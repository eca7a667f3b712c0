package repo

import (
	"bytes"
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/harvester-upgrade-repo/upgrade-repo/isotool"
	"github.com/harvester-upgrade-repo/upgrade-repo/repo/api"
)

const (
	// FilesPrefix is where a repo serves the ISO's files.
	FilesPrefix = "/harvester-iso"
	apiPrefix   = "/api/v1/"

	maxAnswerSize = 256 << 20
	maxErrorSize  = 4 << 10
	indexPoll     = 250 * time.Millisecond
)

// DefaultPatience is how long a client goes on trying while nothing advances.
const DefaultPatience = 5 * time.Minute

// Client talks to a remote repo. It is safe for concurrent use.
type Client struct {
	// Patience is how long Images and the streams go on trying while nothing advances: the
	// repo is down, answers 503 or cuts transfers. Other methods try once.
	Patience time.Duration
	// OnRetry, if set, is told each fault that is being waited out.
	OnRetry func(error)

	base *url.URL
	http *http.Client
}

// StatusError is an answer that is not a success.
type StatusError struct {
	URL     string
	Code    int
	Message string
}

func (e *StatusError) Error() string {
	return strings.TrimSuffix(fmt.Sprintf("%s: %d %s: %s", e.URL, e.Code, http.StatusText(e.Code), e.Message), ": ")
}

// NewClient returns a client for the repo at baseURL, with or without /harvester-iso. A nil
// httpClient means that of isotool.NewHTTPClient.
func NewClient(baseURL string, httpClient *http.Client) (*Client, error) {
	base, err := url.Parse(baseURL)
	if err != nil || base.Host == "" || base.Scheme != "http" && base.Scheme != "https" {
		return nil, fmt.Errorf("%q is not a repo's URL; give one such as http://host:8080", isotool.RedactURL(baseURL))
	}
	base.Path, base.RawPath = strings.TrimSuffix(strings.TrimRight(base.Path, "/"), FilesPrefix), ""
	if httpClient == nil {
		if httpClient, err = isotool.NewHTTPClient(isotool.ClientOptions{}); err != nil {
			return nil, err
		}
	}
	return &Client{Patience: DefaultPatience, base: base, http: httpClient}, nil
}

// URL is the repo's base URL, without credentials.
func (c *Client) URL() string { return isotool.RedactURL(c.base.String()) }

// Release describes the repo's release.
func (c *Client) Release(ctx context.Context) (release api.Release, err error) {
	err = c.Get(ctx, "release", &release)
	return release, err
}

// Status reports on the repo's source, checksum and indexes.
func (c *Client) Status(ctx context.Context) (status api.Status, err error) {
	err = c.Get(ctx, "status", &status)
	return status, err
}

// Images returns the repo's images once no archive is still to be indexed.
func (c *Client) Images(ctx context.Context) (api.Images, error) {
	wait, indexed := c.newWait(), int64(-1)
	for {
		var images api.Images
		err := c.Get(ctx, "images", &images)
		if err == nil && images.Complete {
			return images, nil
		}
		if err == nil {
			err = fmt.Errorf("%s: %w", c.URL(), ErrIndexing)
			if now := c.bytesIndexed(ctx); now != indexed {
				indexed = now
				wait.advanced()
			}
		}
		if err := wait.after(ctx, err); err != nil {
			return api.Images{}, err
		}
	}
}

func (c *Client) bytesIndexed(ctx context.Context) (done int64) {
	status, _ := c.Status(ctx) // a failure counts as no progress
	for _, archive := range status.Archives {
		done += archive.BytesDone
	}
	return done
}

// Get decodes the answer of an API route, such as "cleanup?from=v1.7.1", into out. The
// route may also begin with /api/v1/.
func (c *Client) Get(ctx context.Context, route string, out any) error {
	return c.call(ctx, http.MethodGet, route, nil, out)
}

// Post sends in to an API route as JSON, and decodes the answer into out.
func (c *Client) Post(ctx context.Context, route string, in, out any) error {
	body, err := json.Marshal(in)
	if err != nil {
		return err
	}
	return c.call(ctx, http.MethodPost, route, body, out)
}

func (c *Client) call(ctx context.Context, method, route string, body []byte, out any) error {
	route, query, _ := strings.Cut(strings.TrimPrefix(route, apiPrefix), "?")
	target := c.base.JoinPath(apiPrefix, route)
	target.RawQuery = query
	request, err := http.NewRequestWithContext(ctx, method, target.String(), bytes.NewReader(body))
	if err != nil {
		return err
	}
	if body != nil {
		request.Header.Set("Content-Type", "application/json")
	}
	response, err := c.do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	text, err := io.ReadAll(io.LimitReader(response.Body, maxAnswerSize))
	if err != nil {
		return fmt.Errorf("%s: %w", c.URL(), err)
	}
	if err := json.Unmarshal(text, out); err != nil {
		return lastingError{fmt.Errorf("%s does not answer as a repo does (%w); give the URL that `isotool serve` prints", c.URL(), err)}
	}
	return nil
}

// do returns a successful response, or an error that holds no credentials.
func (c *Client) do(request *http.Request) (*http.Response, error) {
	location := isotool.RedactURL(request.URL.String())
	response, err := c.http.Do(request)
	if failed, ok := errors.AsType[*url.Error](err); ok {
		if _, untrusted := errors.AsType[*tls.CertificateVerificationError](err); untrusted {
			return nil, fmt.Errorf("%s: %w; give the server's CA with --ca-file", location, failed.Err)
		}
		return nil, fmt.Errorf("%s: %w", location, failed.Err)
	} else if err != nil {
		return nil, err
	}
	if response.StatusCode < http.StatusMultipleChoices {
		return response, nil
	}
	defer response.Body.Close()
	return nil, &StatusError{URL: location, Code: response.StatusCode, Message: errorMessage(response)}
}

func errorMessage(response *http.Response) string {
	text, _ := io.ReadAll(io.LimitReader(response.Body, maxErrorSize)) // the status is news enough
	var body struct {
		api.Error
		Errors []struct{ Message string }
	}
	switch {
	case json.Unmarshal(text, &body) == nil && len(body.Errors) > 0:
		return body.Errors[0].Message
	case body.Message != "":
		return body.Message
	case strings.HasPrefix(response.Header.Get("Content-Type"), "text/plain"):
		firstLine, _, _ := strings.Cut(string(text), "\n")
		return firstLine
	}
	return ""
}
