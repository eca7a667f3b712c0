package registryhttp

import (
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/time/rate"
)

// inProcess lets the tests run on synctest's clock.
type inProcess http.HandlerFunc

func (h inProcess) RoundTrip(request *http.Request) (*http.Response, error) {
	recorder := httptest.NewRecorder()
	h(recorder, request)
	return recorder.Result(), nil
}

func put(t *testing.T, transport http.RoundTripper) int {
	request, err := http.NewRequestWithContext(t.Context(), http.MethodPut, "http://registry.invalid/", strings.NewReader("blob"))
	require.NoError(t, err)
	response, err := transport.RoundTrip(request)
	require.NoError(t, err)
	require.NoError(t, response.Body.Close())
	return response.StatusCode
}

func TestItSettlesNearARateLimitThatItIsNotTold(t *testing.T) {
	const workers, each = 8, 100
	for _, perSecond := range []float64{0.5, 20, 200} {
		synctest.Test(t, func(t *testing.T) {
			limit := rate.NewLimiter(rate.Limit(perSecond), 5)
			var refused atomic.Int64
			transport := NewTransport(inProcess(func(w http.ResponseWriter, r *http.Request) {
				body, _ := io.ReadAll(r.Body)
				assert.Equal(t, "blob", string(body))
				if !limit.Allow() {
					refused.Add(1)
					w.WriteHeader(http.StatusTooManyRequests)
				}
			}))
			start := time.Now()
			var all sync.WaitGroup
			for range workers {
				all.Go(func() {
					for range each {
						assert.Equal(t, http.StatusOK, put(t, transport))
					}
				})
			}
			all.Wait()
			assert.Less(t, refused.Load(), int64(workers*each/5), perSecond)
			assert.Less(t, time.Since(start).Seconds(), 2*workers*each/perSecond, perSecond)
		})
	}
}

func TestItWaitsAsLongAsItIsToldWithinReason(t *testing.T) {
	for retryAfter, want := range map[string]time.Duration{
		"7": 7 * time.Second, "Mon, 01 Jan 1990 00:01:30 GMT": 90 * time.Second, "soon": firstGap, "-1": firstGap, "86400": 0,
	} {
		synctest.Test(t, func(t *testing.T) {
			var asked atomic.Bool
			start := time.Now()
			status := put(t, NewTransport(inProcess(func(w http.ResponseWriter, _ *http.Request) {
				if !asked.Swap(true) {
					w.Header().Set("Date", "Mon, 01 Jan 1990 00:00:00 GMT")
					w.Header().Set("Retry-After", retryAfter)
					w.WriteHeader(http.StatusTooManyRequests)
				}
			})))
			assert.Equal(t, want, time.Since(start), retryAfter)
			assert.Equal(t, want == 0, status == http.StatusTooManyRequests, retryAfter)
		})
	}
}

func TestItGivesUpOnARegistryThatOnlySays429(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		start := time.Now()
		status := put(t, NewTransport(inProcess(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusTooManyRequests) })))
		assert.Equal(t, http.StatusTooManyRequests, status)
		assert.InDelta(t, patience, time.Since(start), float64(maxGap))
	})
}

// Docker Hub refuses manifests for hours, and goes on serving blobs.
func TestASpentQuotaIsWaitedForOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		status := http.StatusTooManyRequests
		transport := NewTransport(inProcess(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(status) }))
		require.Equal(t, status, put(t, transport))
		gaveUp := time.Now()
		for _, status = range []int{http.StatusOK, http.StatusTooManyRequests, http.StatusOK, http.StatusTooManyRequests} {
			assert.Equal(t, status, put(t, transport))
		}
		assert.Less(t, time.Since(gaveUp), time.Second)
	})
}
