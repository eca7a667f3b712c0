// Package activity keeps a bounded record of which client fetches what, and how fast.
package activity

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/harvester-upgrade-repo/upgrade-repo/repo/api"
)

// These limit the record's size. It also holds one small entry for each running transfer.
const (
	maxClients     = 500
	maxListed      = 200
	maxRecent      = 50
	historySeconds = 120
)

// Record is safe for concurrent use.
type Record struct {
	stallAfter time.Duration

	mu      sync.Mutex
	running map[*Transfer]struct{}
	// awaited holds the connections that have queued transfers.
	awaited map[*conn]struct{}
	// unsettled is how many of those were left when all were last looked at.
	unsettled int
	stopped   bool
	clients   map[string]*api.ClientActivity
	recent    []api.Transfer
	// sent is the total of bytes sent, and sentBefore was its value at the last sample.
	sent, sentBefore int64
	throughput       [historySeconds]int64
}

// NewRecord returns a record in which a transfer is stalled once idle for stallAfter.
func NewRecord(stallAfter time.Duration) *Record {
	return &Record{
		stallAfter: stallAfter,
		running:    map[*Transfer]struct{}{}, awaited: map[*conn]struct{}{}, clients: map[string]*api.ClientActivity{},
	}
}

// Watch samples the running transfers every second until ctx ends. It then closes the connections
// that were kept open for them.
func (r *Record) Watch(ctx context.Context) {
	ticker := time.NewTicker(time.Second)
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			r.stop()
			return
		case <-ticker.C:
			r.sample()
		}
	}
}

func (r *Record) sample() {
	r.mu.Lock()
	defer r.mu.Unlock()
	now := time.Now()
	r.settleAll(now)
	for t := range r.running {
		r.advance(t, t.measure(now), now)
		t.samples = append(t.samples[max(0, len(t.samples)-rateSamples):], sample{now, t.sent})
	}
	copy(r.throughput[:], r.throughput[1:])
	r.throughput[historySeconds-1], r.sentBefore = r.sent-r.sentBefore, r.sent
}

// advance takes note that the first sent bytes of a transfer have reached its client.
func (r *Record) advance(t *Transfer, sent int64, now time.Time) {
	moved := sent - t.sent
	if moved <= 0 {
		return
	}
	t.sent, t.lastProgress = sent, now
	t.report(sent)
	r.sent += moved
	t.client.BytesSent += moved
	t.client.LastSeen = now.UTC()
}

// Start records a transfer, which the caller must End.
func (r *Record) Start(request Request) *Transfer {
	transfer := newTransfer(request)
	r.mu.Lock()
	defer r.mu.Unlock()
	if transfer.conn != nil {
		r.settle(transfer.conn, transfer.started) // The request has acknowledged the answer before it.
	}
	transfer.client = r.clientAt(request.Client)
	transfer.client.UserAgent, transfer.client.LastSeen = request.UserAgent, transfer.started.UTC()
	r.running[transfer] = struct{}{}
	return transfer
}

// clientAt returns a client's entry, which it adds if need be. If the record is full, it first
// drops the client that was seen longest ago.
func (r *Record) clientAt(address string) *api.ClientActivity {
	if r.clients[address] == nil {
		if len(r.clients) == maxClients {
			oldest := slices.MinFunc(slices.Collect(maps.Values(r.clients)), func(a, b *api.ClientActivity) int {
				return a.LastSeen.Compare(b.LastSeen)
			})
			delete(r.clients, oldest.Address)
		}
		r.clients[address] = &api.ClientActivity{Address: address}
	}
	return r.clients[address]
}

// End says that the caller writes no more, and holds nothing back in a buffer. complete is false
// if a write failed. A whole body stays in the running list until it is acknowledged.
func (r *Record) End(t *Transfer, complete bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	now, written := time.Now(), t.written.Load()
	t.report(written)
	switch {
	case !complete || written < t.request.Size:
		r.finish(t, api.TransferCut, now)
	case t.conn == nil:
		r.finish(t, api.TransferDone, now)
	default:
		r.enqueue(t, now)
	}
}

// finish moves a transfer from the running list to the recent list.
func (r *Record) finish(t *Transfer, state api.TransferState, at time.Time) {
	delete(r.running, t)
	if state == api.TransferDone {
		r.advance(t, t.request.Size, at)
		t.client.Done++
	} else {
		r.advance(t, t.measure(at), at)
		t.client.Cut++
	}
	ended := t.describe(state, sample{at: t.started}, sample{at, t.sent})
	r.recent = slices.Insert(r.recent[:min(len(r.recent), maxRecent-1)], 0, ended)
}

// Snapshot reports on the record, with the progress as of the last sample.
func (r *Record) Snapshot() api.Activity {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.settleAll(time.Now())
	activity := api.Activity{
		Clients:    make([]api.ClientActivity, 0, len(r.clients)),
		Transfers:  make([]api.Transfer, 0, len(r.running)),
		Running:    len(r.running),
		Recent:     append([]api.Transfer{}, r.recent...),
		BytesSent:  r.sent,
		Throughput: slices.Clone(r.throughput[:]),
	}
	row := map[string]int{}
	for i, address := range slices.SortedFunc(maps.Keys(r.clients), compareAddresses) {
		activity.Clients, row[address] = append(activity.Clients, *r.clients[address]), i
	}
	for transfer := range r.running {
		progress := transfer.progress(r.stallAfter)
		activity.Transfers = append(activity.Transfers, progress)
		activity.Stalled += countStalled(progress)
		if i, remembered := row[progress.Client]; remembered {
			activity.Clients[i].Running++
			activity.Clients[i].Stalled += countStalled(progress)
			activity.Clients[i].BytesPerSecond += progress.BytesPerSecond
		}
	}
	slices.SortFunc(activity.Transfers, func(a, b api.Transfer) int {
		return cmp.Or(countStalled(b)-countStalled(a), a.Started.Compare(b.Started))
	})
	activity.Transfers = activity.Transfers[:min(len(activity.Transfers), maxListed)]
	return activity
}

func countStalled(transfer api.Transfer) int {
	if transfer.State == api.TransferStalled {
		return 1
	}
	return 0
}

// compareAddresses puts 10.0.0.9 before 10.0.0.10.
func compareAddresses(a, b string) int { return cmp.Or(len(a)-len(b), cmp.Compare(a, b)) }
