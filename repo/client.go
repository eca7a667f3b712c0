package repo

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/harvester-upgrade-repo/upgrade-repo/isotool/httpio"
	"github.com/harvester-upgrade-repo/upgrade-repo/repo/api"
)

const (
	// FilesPrefix is where a repo serves the ISO's files.
	FilesPrefix = "/harvester-iso"
	apiPrefix   = "/api/v1/"

	maxAnswerSize = 256 << 20
	maxErrorSize  = 4 << 10
)

// ErrNotRepo marks a server whose answer is not a repo's JSON.
var ErrNotRepo = errors.New("does not answer as a repo does")

// Client talks to a remote repo. It is safe for concurrent use.
type Client struct {
	// Patience is how long WaitReady, Images and the streams go on trying while the repo is
	// down, answers 503 or delivers nothing. Other methods try once.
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

// StatusCode returns Code, by which the retry rule of package httpio judges the error.
func (e *StatusError) StatusCode() int { return e.Code }

// NewClient returns a client for the repo at baseURL, with or without /harvester-iso. A nil
// httpClient means that of httpio.NewClient.
func NewClient(baseURL string, httpClient *http.Client) (*Client, error) {
	base, err := url.Parse(baseURL)
	if err != nil || base.Host == "" || base.Scheme != "http" && base.Scheme != "https" {
		return nil, fmt.Errorf("%q is not a repo's URL; give one such as http://host:8080", httpio.RedactURL(baseURL))
	}
	base.Path, base.RawPath = strings.TrimSuffix(strings.TrimRight(base.Path, "/"), FilesPrefix), ""
	if httpClient == nil {
		if httpClient, err = httpio.NewClient(httpio.ClientOptions{}); err != nil {
			return nil, err
		}
	}
	return &Client{Patience: DefaultPatience, base: base, http: httpClient}, nil
}

// URL is the repo's base URL, without credentials.
func (c *Client) URL() string { return httpio.RedactURL(c.base.String()) }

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

// Programs lists the builds of isotool that nodes can download from the repo. A repo that is too
// old to offer any answers with a *StatusError of 404.
func (c *Client) Programs(ctx context.Context) (programs api.Programs, err error) {
	err = c.Get(ctx, "programs", &programs)
	return programs, err
}

// Get decodes the answer of an API route, such as "cleanup?from=v1.7.1", into out. The
// route may also begin with /api/v1/.
func (c *Client) Get(ctx context.Context, route string, out any) error {
	return c.call(ctx, http.MethodGet, route, nil, out)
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
	location := httpio.RedactURL(target.String())
	response, err := httpio.Do(c.http, request)
	if err != nil {
		return fmt.Errorf("%s: %w", location, err)
	}
	defer response.Body.Close()
	if response.StatusCode >= http.StatusMultipleChoices {
		return newStatusError(location, response)
	}
	text, err := io.ReadAll(io.LimitReader(response.Body, maxAnswerSize))
	if err != nil {
		return fmt.Errorf("%s: %w", c.URL(), err)
	}
	if err := json.Unmarshal(text, out); err != nil {
		return httpio.Permanent(fmt.Errorf("%s %w (%w)", c.URL(), ErrNotRepo, err))
	}
	return nil
}

// newStatusError describes a refusal. The location must hold no credentials.
func newStatusError(location string, response *http.Response) *StatusError {
	return &StatusError{URL: location, Code: response.StatusCode, Message: errorMessage(response)}
}

func errorMessage(response *http.Response) string {
	text, _ := io.ReadAll(io.LimitReader(response.Body, maxErrorSize)) // Without a body, the status alone is reported.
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
