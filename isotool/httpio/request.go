package httpio

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
)

// StatusError is an answer that carries none of what was asked for.
type StatusError struct{ Code int }

func (e *StatusError) Error() string {
	next := "check the URL"
	switch {
	case e.Code == http.StatusUnauthorized, e.Code == http.StatusForbidden, e.Code == http.StatusProxyAuthRequired:
		next = "check the credentials"
	case classifyStatus(e.Code) == transient:
		next = "try again later"
	case classifyStatus(e.Code) == serverFailure:
		next = "check the server's log, or try again later"
	}
	return fmt.Sprintf("the server answered %d %s; %s", e.Code, http.StatusText(e.Code), next)
}

// StatusCode returns Code. The retry rule judges any error that has this method by its result.
func (e *StatusError) StatusCode() int { return e.Code }

// Do sends a request once. Its errors do not repeat the URL, which may hold a secret. A nil
// client means that of NewClient with no options.
func Do(client *http.Client, request *http.Request) (*http.Response, error) {
	if client == nil {
		client = defaultClient()
	}
	response, err := client.Do(request)
	if urlErr, ok := errors.AsType[*url.Error](err); ok {
		err = urlErr.Err
	}
	if errors.Is(err, http.ErrSchemeMismatch) {
		return nil, fmt.Errorf("%w; use http://", err)
	}
	return response, err
}

// get asks for the URL's bytes as they are stored, without compression on the way.
func get(ctx context.Context, client *http.Client, location string, header http.Header) (*http.Response, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, location, nil)
	if err != nil || request.URL.Host == "" {
		return nil, Permanent(ErrInvalidURL)
	}
	request.Header = header
	request.Header.Set("Accept-Encoding", "identity")
	return Do(client, request)
}
