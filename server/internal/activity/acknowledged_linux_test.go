package activity

import (
	"io"
	"net"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func TestProgressShowsInsideOneBlockedWrite(t *testing.T) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	defer listener.Close()
	client, err := net.Dial("tcp", listener.Addr().String())
	require.NoError(t, err)
	defer client.Close()
	require.NoError(t, client.(*net.TCPConn).SetReadBuffer(128<<10))
	conn, err := listener.Accept()
	require.NoError(t, err)
	defer conn.Close()
	_, err = client.Write([]byte("?"))
	require.NoError(t, err)
	_, err = conn.Read(make([]byte, 1))
	require.NoError(t, err)
	if _, known := acknowledged(conn); !known {
		t.Skip("this kernel does not count a connection's bytes")
	}

	const earlier, size, read = 4 << 20, 64 << 20, 1 << 20
	go func() { _, _ = conn.Write(make([]byte, earlier+size)) }() // The write ends when conn is closed.
	_, err = io.CopyN(io.Discard, client, earlier)
	require.NoError(t, err)
	record := NewRecord(time.Minute)
	record.Start(Request{Conn: conn, Size: size})
	_, err = io.CopyN(io.Discard, client, 2*read)
	require.NoError(t, err)
	require.Eventually(t, func() bool {
		record.sample()
		return record.Snapshot().BytesSent >= read
	}, time.Minute, time.Millisecond)
	require.Less(t, record.Snapshot().BytesSent, int64(earlier), "the connection's earlier bytes do not count")
}
