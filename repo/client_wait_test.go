package repo_test

import (
	"errors"
	"io"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/harvester-upgrade-repo/upgrade-repo/repo"
)

// repoOverTime is a repo that gives the status that at returns for the time since its start. A
// status of 0 drops the connection. It needs no socket, so it runs on synctest's clock.
type repoOverTime struct {
	start time.Time
	at    func(elapsed time.Duration) int
}

func (r repoOverTime) RoundTrip(*http.Request) (*http.Response, error) {
	status := r.at(time.Since(r.start))
	if status == 0 {
		return nil, errors.New("connection reset by peer")
	}
	return &http.Response{StatusCode: status, Body: io.NopCloser(strings.NewReader("{}"))}, nil
}

func TestWaitReady(t *testing.T) {
	always := func(status int) func(time.Duration) int { return func(time.Duration) int { return status } }
	for name, test := range map[string]struct {
		at       func(time.Duration) int
		says     string
		from, to time.Duration
	}{
		"restarts after it has been busy for a while": {at: func(elapsed time.Duration) int {
			switch {
			case elapsed < 11*time.Second:
				return http.StatusServiceUnavailable
			case elapsed < time.Minute:
				return 0
			}
			return http.StatusOK
		}, from: time.Minute, to: 70 * time.Second},
		"never answers": {always(0), "connection reset", 10 * time.Second, 20 * time.Second},
		"stays busy":    {always(http.StatusServiceUnavailable), "no progress for 5m0s", 5 * time.Minute, 6 * time.Minute},
		"fails":         {always(http.StatusInternalServerError), "500", 0, 2 * time.Second},
		"is no repo":    {always(http.StatusNotFound), "404", 0, 0},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				start := time.Now()
				client, err := repo.NewClient("http://127.0.0.1", &http.Client{Transport: repoOverTime{start, test.at}})
				require.NoError(t, err)
				if err := client.WaitReady(t.Context()); test.says == "" {
					assert.NoError(t, err)
				} else {
					assert.ErrorContains(t, err, test.says)
				}
				assert.WithinRange(t, time.Now(), start.Add(test.from), start.Add(test.to))
			})
		})
	}
}
