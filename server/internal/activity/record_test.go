package activity

import (
	"context"
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/harvester-upgrade-repo/upgrade-repo/repo/api"
)

// watched runs test on a fake clock, half a second after a sample so that the two never coincide.
func watched(t *testing.T, test func(*testing.T, *Record)) {
	synctest.Test(t, func(t *testing.T) {
		record := NewRecord(30 * time.Second)
		ctx, stop := context.WithCancel(t.Context())
		defer stop()
		go record.Watch(ctx)
		time.Sleep(time.Second / 2)
		test(t, record)
	})
}

func TestSlowIsNotStalled(t *testing.T) {
	watched(t, func(t *testing.T, record *Record) {
		slow := record.Start(Request{Client: "10.0.0.10", Name: "slow", Size: 1000})
		stuck := record.Start(Request{Client: "10.0.0.9", Name: "stuck", Size: 1000})
		stuck.Wrote(400)
		for second := range 31 {
			assert.Zero(t, record.Snapshot().Stalled, "after %d s", second)
			slow.Wrote(10)
			time.Sleep(time.Second)
		}
		now := record.Snapshot()
		started := now.Transfers[0].Started
		assert.Equal(t, []api.Transfer{
			{Client: "10.0.0.9", Name: "stuck", State: api.TransferStalled, Size: 1000, BytesSent: 400, Started: started, IdleSeconds: 30},
			{Client: "10.0.0.10", Name: "slow", State: api.TransferRunning, Size: 1000, BytesSent: 310, Started: started, BytesPerSecond: 10},
		}, now.Transfers)
		assert.Equal(t, api.ClientActivity{Address: "10.0.0.9", Running: 1, Stalled: 1, BytesSent: 400, LastSeen: started.Add(time.Second / 2)}, now.Clients[0])
		assert.EqualValues(t, 10, now.Clients[1].BytesPerSecond)
		assert.Equal(t, []int64{0, 410, 10}, now.Throughput[historySeconds-32:][:3])

		stuck.Wrote(1)
		time.Sleep(time.Second)
		assert.Zero(t, record.Snapshot().Stalled)

		slow.Wrote(690)
		record.End(slow, true)
		record.End(stuck, true)
		now = record.Snapshot()
		assert.Empty(t, now.Transfers)
		assert.Equal(t, api.TransferCut, now.Recent[0].State)
		assert.Equal(t, api.TransferDone, now.Recent[1].State)
		assert.EqualValues(t, 1000/32, now.Recent[1].BytesPerSecond)
		assert.EqualValues(t, 1401, now.BytesSent)
		assert.Equal(t, []int{1, 1}, []int{now.Clients[0].Cut, now.Clients[1].Done})
	})
}

func TestRecordIsBounded(t *testing.T) {
	watched(t, func(t *testing.T, record *Record) {
		const many = 3 * maxClients
		var open []*Transfer
		for i := range many {
			open = append(open, record.Start(Request{Client: fmt.Sprint(i), Size: 1}))
			time.Sleep(time.Millisecond)
		}
		time.Sleep(time.Minute)
		now := record.Snapshot()
		assert.Equal(t, []int{many, many}, []int{now.Running, now.Stalled})
		assert.Len(t, now.Transfers, maxListed)
		require.Len(t, now.Clients, maxClients)
		assert.Equal(t, fmt.Sprint(many-maxClients), now.Clients[0].Address, "the oldest are forgotten")

		for _, transfer := range open {
			record.End(transfer, true)
		}
		assert.Len(t, record.Snapshot().Recent, maxRecent)
		assert.Empty(t, record.running)
		assert.Len(t, open[0].samples, rateSamples+1)
	})
}
