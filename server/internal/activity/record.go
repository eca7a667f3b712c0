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
	clients map[string]*api.ClientActivity
	recent  []api.Transfer
	// sent is the total of bytes sent, and sentBefore was its value at the last sample.
	sent, sentBefore int64
	throughput       [historySeconds]int64
}

// NewRecord returns a record in which a transfer is stalled once idle for stallAfter.
func NewRecord(stallAfter time.Duration) *Record {
	return &Record{stallAfter: stallAfter, running: map[*Transfer]struct{}{}, clients: map[string]*api.ClientActivity{}}
}

// Watch samples the running transfers every second until ctx ends.
func (r *Record) Watch(ctx context.Context) {
	ticker := time.NewTicker(time.Second)
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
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
	for transfer := range r.running {
		r.addSent(transfer, transfer.sample(now), now)
	}
	copy(r.throughput[:], r.throughput[1:])
	r.throughput[historySeconds-1], r.sentBefore = r.sent-r.sentBefore, r.sent
}

func (r *Record) addSent(transfer *Transfer, moved int64, now time.Time) {
	if moved == 0 {
		return
	}
	r.sent += moved
	transfer.client.BytesSent += moved
	transfer.client.LastSeen = now.UTC()
	if transfer.request.OnSent != nil {
		transfer.request.OnSent(moved)
	}
}

// Start records a transfer, which the caller must End.
func (r *Record) Start(request Request) *Transfer {
	transfer := newTransfer(request)
	r.mu.Lock()
	defer r.mu.Unlock()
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

// End moves a transfer from the running list to the recent list.
func (r *Record) End(transfer *Transfer) {
	r.mu.Lock()
	defer r.mu.Unlock()
	now := time.Now()
	delete(r.running, transfer)
	r.addSent(transfer, transfer.advance(transfer.written.Load(), now), now)
	ended := transfer.outcome(now)
	if ended.State == api.TransferDone {
		transfer.client.Done++
	} else {
		transfer.client.Cut++
	}
	r.recent = slices.Insert(r.recent[:min(len(r.recent), maxRecent-1)], 0, ended)
}

// Snapshot reports on the record as of the last sample.
func (r *Record) Snapshot() api.Activity {
	r.mu.Lock()
	defer r.mu.Unlock()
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
