package activity

import (
	"math"
	"net"
	"sync/atomic"
	"time"

	"github.com/harvester-upgrade-repo/upgrade-repo/repo/api"
)

const (
	// rateSamples is how many samples, a second apart, a transfer's speed is taken over.
	rateSamples = 5
	// step is small because, where the kernel does not tell how much the client has received,
	// the end of a step is the only sign of life, even of a slow reader.
	step = 256 << 10
)

// Request describes a transfer. The caller bounds the length of its texts.
type Request struct {
	Client, UserAgent string
	Name, Digest      string
	Size              int64
	// Conn is the client's connection, or nil if that is not known.
	Conn net.Conn
	// OnSent, if set, hears of the bytes moved since the last sample, and of the rest at the end.
	OnSent func(n int64)
}

// Transfer is one answer's body on its way to a client.
type Transfer struct {
	request Request
	started time.Time
	written atomic.Int64
	// acknowledgedBefore is what the connection carried for earlier answers, if kernelCounts.
	acknowledgedBefore int64
	kernelCounts       bool

	// The record's lock guards the rest.
	client  *api.ClientActivity
	sent    int64
	moved   time.Time
	samples []sample
}

type sample struct {
	at   time.Time
	sent int64
}

func newTransfer(request Request) *Transfer {
	now := time.Now()
	t := &Transfer{request: request, started: now, moved: now, samples: []sample{{at: now}}}
	t.acknowledgedBefore, t.kernelCounts = acknowledged(request.Conn)
	return t
}

// Wrote counts bytes that were handed to the connection.
func (t *Transfer) Wrote(n int64) { t.written.Add(n) }

// Step is the most that the caller should send between two calls of Wrote.
func (t *Transfer) Step() int64 {
	if t.kernelCounts {
		return math.MaxInt64 // each return from sendfile wakes Go's scheduler, which costs throughput
	}
	return step
}

// sample returns the bytes moved since the last one. It trusts the client's acknowledgements
// over the writes: a socket takes megabytes at once, then nothing for minutes while a slow
// reader drains it.
func (t *Transfer) sample(now time.Time) int64 {
	sent := t.written.Load()
	if total, known := acknowledged(t.request.Conn); known && t.kernelCounts {
		sent = total - t.acknowledgedBefore
	}
	moved := t.advance(sent, now)
	t.samples = append(t.samples[max(0, len(t.samples)-rateSamples):], sample{now, t.sent})
	return moved
}

func (t *Transfer) advance(sent int64, now time.Time) int64 {
	moved := min(sent, t.request.Size) - t.sent // acknowledgements cover headers and TLS too
	if moved <= 0 {
		return 0
	}
	t.sent, t.moved = t.sent+moved, now
	return moved
}

func (t *Transfer) describe(state api.TransferState, from, to sample) api.Transfer {
	described := api.Transfer{
		Client: t.request.Client, Name: t.request.Name, Digest: t.request.Digest,
		State: state, Size: t.request.Size, BytesSent: to.sent, Started: t.started.UTC(),
	}
	if took := to.at.Sub(from.at); took > 0 {
		described.BytesPerSecond = int64(float64(to.sent-from.sent) / took.Seconds())
	}
	return described
}

func (t *Transfer) progress(stallAfter time.Duration) api.Transfer {
	last := t.samples[len(t.samples)-1]
	state, idle := api.TransferRunning, last.at.Sub(t.moved)
	if idle >= stallAfter {
		state = api.TransferStalled
	}
	described := t.describe(state, t.samples[0], last)
	described.IdleSeconds = int(idle.Round(time.Second).Seconds())
	return described
}

func (t *Transfer) outcome(now time.Time) api.Transfer {
	state, written := api.TransferDone, t.written.Load()
	if written < t.request.Size {
		state = api.TransferCut
	}
	return t.describe(state, sample{at: t.started}, sample{now, written})
}
