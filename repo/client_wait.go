package repo

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/harvester-upgrade-repo/upgrade-repo/isotool/httpio"
	"github.com/harvester-upgrade-repo/upgrade-repo/repo/api"
)

// DefaultPatience is how long a client goes on trying while nothing advances.
const DefaultPatience = 5 * time.Minute

// firstContactPatience is short, since a URL that has never answered is most likely mistyped.
const firstContactPatience = 10 * time.Second

func (c *Client) retryLimits() httpio.Limits {
	return httpio.Limits{Patience: c.Patience, FirstPause: 250 * time.Millisecond, MaxPause: 5 * time.Second}
}

// WaitReady returns once the repo serves its release. It gives up after about 10 s if the URL
// never answers. Once it has answered at all, the repo is waited for as long as Patience allows,
// also while it restarts.
func (c *Client) WaitReady(ctx context.Context) error {
	start, hasAnswered := time.Now(), false
	retrier := httpio.Retrier{Limits: c.retryLimits(), OnRetry: c.OnRetry}
	return retrier.Do(ctx, func() error {
		_, err := c.Release(ctx)
		if _, answered := errors.AsType[*StatusError](err); answered {
			hasAnswered = true
		}
		if err != nil && !hasAnswered && time.Since(start) >= min(firstContactPatience, c.Patience) {
			return httpio.Permanent(err)
		}
		return err
	})
}

// Images returns the repo's images once no archive is still to be indexed.
func (c *Client) Images(ctx context.Context) (api.Images, error) {
	var images api.Images
	indexed := int64(-1)
	retrier := httpio.Retrier{Limits: c.retryLimits(), OnRetry: c.OnRetry}
	err := retrier.Do(ctx, func() error {
		images = api.Images{}
		if err := c.Get(ctx, "images", &images); err != nil || images.Complete {
			return err
		}
		if now := c.bytesIndexed(ctx); now != indexed {
			indexed = now
			retrier.Reset()
		}
		return fmt.Errorf("%s: %w", c.URL(), ErrIndexing)
	})
	if err != nil {
		return api.Images{}, err
	}
	return images, nil
}

func (c *Client) bytesIndexed(ctx context.Context) (done int64) {
	status, _ := c.Status(ctx) // A failure counts as no progress.
	for _, archive := range status.Archives {
		done += archive.BytesDone
	}
	return done
}
