package activity

import (
	"math"
	"net"
	"sync/atomic"
	"time"

	"github.com/harvester-upgrade-repo/upgrade-repo/repo/api"
)

const (
	// rateSamples is the number of one-second samples over which a transfer's speed is averaged.
	rateSamples = 5
	// smallChunk is the chunk size when the kernel does not report what the client has received.
	// Progress then shows only between chunks, so a large one would make a slow reader look stalled.
	smallChunk = 256 << 10
)

// Request describes a transfer. The caller must limit the length of its strings.
type Request struct {
	Client, UserAgent string
	Name, Digest      string
	Size              int64
	// Conn is the client's connection, or nil if that is not known.
	Conn net.Conn
	// OnSent, if set, is called at each sample and at the end, with the bytes sent since its last call.
	OnSent func(n int64)
}

// Transfer is one answer's body on its way to a client.
type Transfer struct {
	request Request
	started time.Time
	written atomic.Int64
	// kernelCounts is true if the kernel reports how many bytes the client has acknowledged.
	kernelCounts bool
	// acknowledgedBefore is that count at the start, which belongs to earlier answers on the connection.
	acknowledgedBefore int64

	// Record.mu guards the fields below.
	client       *api.ClientActivity
	sent         int64
	lastProgress time.Time
	samples      []sample
}

type sample struct {
	at   time.Time
	sent int64
}

func newTransfer(request Request) *Transfer {
	now := time.Now()
	t := &Transfer{request: request, started: now, lastProgress: now, samples: []sample{{at: now}}}
	t.acknowledgedBefore, t.kernelCounts = acknowledged(request.Conn)
	return t
}

// Wrote counts bytes that were handed to the connection.
func (t *Transfer) Wrote(n int64) { t.written.Add(n) }

// ChunkSize is the most that the caller should send between two calls of Wrote.
func (t *Transfer) ChunkSize() int64 {
	if t.kernelCounts {
		// Chunks are not needed, and they cost throughput: each return from sendfile wakes Go's scheduler.
		return math.MaxInt64
	}
	return smallChunk
}

// sample returns the bytes sent since the last sample. It counts the client's acknowledgements
// if it can, because writes are a poor measure: a socket accepts megabytes at once, and then
// nothing for minutes while a slow reader drains it.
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
	moved := min(sent, t.request.Size) - t.sent // The acknowledged bytes include headers and TLS overhead.
	if moved <= 0 {
		return 0
	}
	t.sent, t.lastProgress = t.sent+moved, now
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
	state, idle := api.TransferRunning, last.at.Sub(t.lastProgress)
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
