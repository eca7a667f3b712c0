package planclient

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/harvester-upgrade-repo/upgrade-repo/isotool"
	"github.com/harvester-upgrade-repo/upgrade-repo/isotool/httpio"
	"github.com/harvester-upgrade-repo/upgrade-repo/repo"
	"github.com/harvester-upgrade-repo/upgrade-repo/repo/api"
)

// isoTimeout bounds a dry run's look at the ISO, which reads only its directories and lists.
const isoTimeout = time.Minute

// unusableError marks an ISO that the cluster could not use either. Any other failure to read it
// may be this machine's own, such as a missing route, CA or permission.
type unusableError struct{ error }

// readISO describes the release at a URL, without downloading it.
func (c *Client) readISO(ctx context.Context, url string, stream bool) (*api.Release, error) {
	if !httpio.IsURL(url) {
		return nil, errors.New("the plan has no URL of an ISO")
	}
	ctx, cancel := context.WithTimeout(ctx, isoTimeout)
	defer cancel()
	if err := c.knock(ctx, url); err != nil {
		return nil, judgeISOError(fmt.Errorf("%s: %w", httpio.RedactURL(url), err), stream)
	}
	source, err := isotool.Open(ctx, url, isotool.Options{HTTPClient: c.ISOClient})
	if err != nil {
		return nil, judgeISOError(err, stream)
	}
	defer source.Close()
	if stream && source.Validator() == "" {
		return nil, unusableError{fmt.Errorf("%s has no ETag or Last-Modified date, so it cannot be streamed", source.Name())}
	}
	release, err := repo.ReadRelease(source)
	switch {
	case errors.Is(err, isotool.ErrRead):
		return nil, err
	case err != nil:
		return nil, unusableError{err}
	}
	return new(release.Info()), nil
}

// knock asks for the first byte, once. Opening the ISO would keep trying a host that is out of reach.
func (c *Client) knock(ctx context.Context, url string) error {
	reader, err := httpio.Open(ctx, httpio.Request{Client: c.ISOClient, URL: url, End: 1, Limits: httpio.Limits{Tries: 1}})
	if err != nil {
		return err
	}
	return reader.Close()
}

func judgeISOError(err error, stream bool) error {
	status, answered := errors.AsType[*httpio.StatusError](err)
	gone := answered && (status.Code == http.StatusNotFound || status.Code == http.StatusGone)
	for _, fault := range []error{isotool.ErrNotISO, isotool.ErrTruncated, isotool.ErrDamaged, isotool.ErrUnsupported} {
		gone = gone || errors.Is(err, fault)
	}
	if gone || stream && errors.Is(err, isotool.ErrNoRanges) {
		return unusableError{err}
	}
	return err
}
