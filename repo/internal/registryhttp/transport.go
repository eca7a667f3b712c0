// Package registryhttp lies beneath go-containerregistry, and copes with the habits of real
// registries and their proxies: rate limits, tokens that expire, and errors that are web pages.
package registryhttp

import (
	"io"
	"net/http"
	"sync/atomic"
	"time"
)

const (
	// patience is how long one request may be put off by a rate limit.
	patience = 5 * time.Minute
	// maxDrained is how much of a refusal is read so that its connection can be used again.
	maxDrained = 64 << 10
)

// Transport slows all its requests down when one gets a 429, and sends that one again.
type Transport struct {
	base  http.RoundTripper
	pacer *pacer
	// gaveUp is set once a limit has outlasted patience. That is a quota, and no slower pace meets it.
	gaveUp atomic.Bool
}

// NewTransport returns a Transport for one registry.
func NewTransport(base http.RoundTripper) *Transport {
	return &Transport{base: base, pacer: newPacer()}
}

// RoundTrip implements http.RoundTripper. It returns a 429 only once it has given up, and after that at once.
func (t *Transport) RoundTrip(request *http.Request) (*http.Response, error) {
	hasBody := request.Body != nil && request.Body != http.NoBody
	if hasBody && request.GetBody == nil {
		return t.base.RoundTrip(request)
	}
	// After it has renewed a token, go-containerregistry repeats the request with the body that
	// was used up. Every attempt therefore takes a new one.
	if hasBody {
		_ = request.Body.Close()
	}
	for began := time.Now(); ; {
		sent, err := t.pacer.wait(request.Context())
		if err != nil {
			return nil, err
		}
		attempt := request.Clone(request.Context())
		if hasBody {
			if attempt.Body, err = request.GetBody(); err != nil {
				return nil, err
			}
		}
		response, err := t.base.RoundTrip(attempt)
		if err != nil {
			return nil, err
		}
		if response.StatusCode != http.StatusTooManyRequests {
			t.pacer.speedUp()
			return response, nil
		}
		pause := retryAfter(response.Header)
		if t.gaveUp.Load() || pause > patience-time.Since(began) {
			t.gaveUp.Store(true)
			t.pacer.reset()
			return response, nil
		}
		t.pacer.slowDown(sent, pause)
		_, _ = io.CopyN(io.Discard, response.Body, maxDrained)
		_ = response.Body.Close()
	}
}
