package activity

import (
	"cmp"
	"crypto/tls"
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
	// secureChunk is the chunk size over TLS, where one chunk takes many writes to the connection.
	// It is that of net/http's copy, so it adds none.
	secureChunk = 32 << 10
)

// Request describes a transfer. The caller must limit the length of its strings.
type Request struct {
	Client, UserAgent string
	Name, Digest      string
	Size              int64
	// Conn is the client's connection, or nil if that is not known.
	Conn net.Conn
	// OnSent, if set, is called at each sample with the bytes sent since its last call, and by End
	// with the rest of those that were written.
	OnSent func(n int64)
}

// Transfer is one answer's body on its way to a client.
type Transfer struct {
	request Request
	started time.Time
	written atomic.Int64
	// conn is nil if the client's acknowledgements cannot be seen. Written bytes then count as sent.
	conn *conn

	// Record.mu guards the fields below.
	client *api.ClientActivity
	// end is the count of bytes on conn with this answer's last one, or 0 until that is written.
	end int64
	// lastWrite is when that was.
	lastWrite time.Time
	// acknowledged is the count of bytes on conn that were acknowledged at the last look.
	acknowledged int64
	sent         int64
	// reported is the sum that Request.OnSent has been given.
	reported     int64
	lastProgress time.Time
	samples      []sample
}

type sample struct {
	at   time.Time
	sent int64
}

func newTransfer(request Request) *Transfer {
	now := time.Now()
	return &Transfer{request: request, conn: followedConn(request.Conn), started: now, lastProgress: now, samples: []sample{{at: now}}}
}

// Wrote counts bytes that were handed to the connection.
func (t *Transfer) Wrote(n int64) { t.written.Add(n) }

// ChunkSize is the most that the caller should send between two calls of Wrote.
func (t *Transfer) ChunkSize() int64 {
	if t.conn == nil {
		return smallChunk
	}
	if _, secured := t.request.Conn.(*tls.Conn); secured {
		return secureChunk
	}
	// Chunks are not needed, and they cost throughput: each return from sendfile wakes Go's scheduler.
	return math.MaxInt64
}

// measure returns how much of the body has reached the client. It goes by acknowledgements if it
// can, because writes are a poor measure: a socket accepts megabytes at once, and then nothing for
// minutes while a slow reader drains it.
func (t *Transfer) measure(now time.Time) int64 {
	written := t.written.Load()
	if t.conn == nil {
		return min(written, t.request.Size)
	}
	// Any acknowledgement is progress, even that of an earlier answer behind which this one waits.
	if got := t.conn.receipt(); got.acknowledged > t.acknowledged {
		t.acknowledged, t.lastProgress = got.acknowledged, now
	}
	// Both counts of written bytes lack the write that is under way, so that cancels out.
	unacknowledged := cmp.Or(t.end, t.conn.written.Load()) - t.acknowledged
	// The last byte counts only once the transfer is done.
	return min(written-unacknowledged, t.request.Size-1)
}

// report tells Request.OnSent of the bytes up to total.
func (t *Transfer) report(total int64) {
	if total > t.reported && t.request.OnSent != nil {
		t.request.OnSent(total - t.reported)
		t.reported = total
	}
}

func (t *Transfer) describe(state api.TransferState, from, to sample) api.Transfer {
	described := api.Transfer{
		Client: t.request.Client, Name: t.request.Name, Digest: t.request.Digest,
		State: state, Size: t.request.Size, BytesSent: to.sent, Acknowledged: t.conn != nil, Started: t.started.UTC(),
	}
	if took := to.at.Sub(from.at); took > 0 {
		described.BytesPerSecond = int64(float64(to.sent-from.sent) / took.Seconds())
	}
	return described
}

func (t *Transfer) progress(stallAfter time.Duration) api.Transfer {
	last := t.samples[len(t.samples)-1]
	state, idle := api.TransferRunning, max(0, last.at.Sub(t.lastProgress))
	if idle >= stallAfter {
		state = api.TransferStalled
	}
	described := t.describe(state, t.samples[0], last)
	described.IdleSeconds = int(idle.Round(time.Second).Seconds())
	return described
}
