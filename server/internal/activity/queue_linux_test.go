package activity

import (
	"io"
	"net"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestManyShortConnectionsDoNotPileUpBetweenSamples(t *testing.T) {
	inner, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	defer inner.Close()
	record, most := NewRecord(0), 0
	defer record.stop()
	body := make([]byte, 256<<10) // It fits in the send queue, and not in the client's buffer.
	for range 4 * sweepFrom {
		client, err := net.Dial("tcp", inner.Addr().String())
		require.NoError(t, err)
		accepted, err := record.Listen(inner).Accept()
		require.NoError(t, err)
		require.NoError(t, accepted.(*conn).SetWriteBuffer(len(body)))
		_, err = client.Write([]byte("?"))
		require.NoError(t, err)
		_, err = accepted.Read(body[:1])
		require.NoError(t, err)

		transfer := record.Start(Request{Conn: accepted, Size: int64(len(body))})
		n, err := accepted.Write(body)
		require.NoError(t, err)
		transfer.Wrote(int64(n))
		record.End(transfer, true)
		require.NoError(t, accepted.Close())
		most = max(most, len(record.awaited))
		_, err = io.Copy(io.Discard, client)
		require.NoError(t, err)
		require.NoError(t, client.Close())
	}
	assert.Greater(t, most, 1, "connections were kept")
	assert.Less(t, most, 2*sweepFrom)
}
