package activity_test

import (
	"bufio"
	"context"
	"crypto/tls"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/harvester-upgrade-repo/upgrade-repo/repo/api"
	"github.com/harvester-upgrade-repo/upgrade-repo/repo/repotest"
	"github.com/harvester-upgrade-repo/upgrade-repo/server"
	"github.com/harvester-upgrade-repo/upgrade-repo/server/internal/servertest"
)

const (
	// receiveBuffer is the most that a client's system takes in without the client reading.
	receiveBuffer = 32 << 10
	// queued fits in the server's send queue, so its handler returns whatever the client does.
	queued = 128 << 10
	// blocking does not fit.
	blocking = 16 << 20
)

var sizes = []int{0, 1, queued, 2 << 20, blocking}

// rig is a server with a file of each size, which is named after that size.
type rig struct {
	*server.Server
	t        *testing.T
	address  string
	tls      *tls.Config
	listener *socketListener
	stop     context.CancelFunc
	served   chan error
}

// socketListener hands out the sockets that it accepts, to show when they are really closed.
type socketListener struct {
	net.Listener
	accepted chan *net.TCPConn
}

func (l *socketListener) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	if err == nil {
		l.accepted <- conn.(*net.TCPConn)
	}
	return conn, err
}

func overTCPAndTLS(t *testing.T, stallAfter time.Duration, test func(*testing.T, *rig)) {
	t.Parallel()
	release := repotest.Release{Version: "v1.8.0", Archives: servertest.NewSample.Archives[:1], Files: map[string][]byte{}}
	for _, size := range sizes {
		release.Files[fmt.Sprint(size)] = make([]byte, size)
	}
	dir := release.Dir(t)
	// These mostly wait for samples, so they need no core of their own, as t.Parallel would give them.
	var both sync.WaitGroup
	defer both.Wait()
	run := func(name string, test func(*testing.T)) { both.Go(func() { t.Run(name, test) }) }
	for _, transport := range []string{"TCP", "TLS"} {
		run(transport, func(t *testing.T) {
			config := server.Config{Releases: []server.Release{servertest.OpenRelease(t, dir)}, LazyIndex: true, StallAfter: stallAfter}
			listener, err := net.Listen("tcp", "127.0.0.1:0")
			require.NoError(t, err)
			r := &rig{t: t, address: listener.Addr().String(), served: make(chan error, 1)}
			if transport == "TLS" {
				config.CertFile = filepath.Join(t.TempDir(), "tls.pem")
				config.KeyFile = config.CertFile
				r.tls = &tls.Config{RootCAs: servertest.WriteCertificate(t, config.CertFile, time.Now()), ServerName: "127.0.0.1", NextProtos: []string{"h2", "http/1.1"}}
			}
			ctx, stop := context.WithCancel(t.Context())
			defer stop()
			r.Server, r.listener, r.stop = servertest.New(t, config), &socketListener{listener, make(chan *net.TCPConn, 1)}, stop
			go func() { r.served <- r.Serve(ctx, r.listener) }()
			test(t, r)
		})
	}
}

// client is one connection. It reads only when it is told to.
type client struct {
	net.Conn
	t       *testing.T
	answers *bufio.Reader
	// socket is the client's end below any TLS, and peer is the server's.
	socket, peer *net.TCPConn
}

func (r *rig) dial() *client {
	dialer := net.Dialer{Control: func(_, _ string, raw syscall.RawConn) error {
		return raw.Control(func(fd uintptr) {
			// The kernel doubles the value.
			assert.NoError(r.t, syscall.SetsockoptInt(int(fd), syscall.SOL_SOCKET, syscall.SO_RCVBUF, receiveBuffer/2))
		})
	}}
	conn, err := dialer.Dial("tcp", r.address)
	require.NoError(r.t, err)
	c := &client{Conn: conn, t: r.t, socket: conn.(*net.TCPConn), peer: <-r.listener.accepted}
	r.t.Cleanup(func() { _ = c.socket.Close() })
	require.NoError(r.t, c.peer.SetWriteBuffer(queued))
	if r.tls != nil {
		secured := tls.Client(conn, r.tls)
		require.NoError(r.t, secured.Handshake())
		require.NotEqual(r.t, "h2", secured.ConnectionState().NegotiatedProtocol, "acknowledgements cannot be shared out among streams")
		c.Conn = secured
	}
	c.answers = bufio.NewReader(c.Conn)
	return c
}

func (c *client) ask(size int, connection string) *client {
	_, err := fmt.Fprintf(c, "GET /harvester-iso/%d HTTP/1.1\r\nHost: repo\r\nConnection: %s\r\n\r\n", size, connection)
	require.NoError(c.t, err)
	return c
}

func (c *client) body() io.Reader {
	response, err := http.ReadResponse(c.answers, nil) //nolint:bodyclose // Closing it would read the rest.
	require.NoError(c.t, err)
	require.Equal(c.t, http.StatusOK, response.StatusCode)
	return response.Body
}

func (c *client) readWhole(size int) {
	n, err := io.Copy(io.Discard, c.body())
	require.NoError(c.t, err)
	require.EqualValues(c.t, size, n)
}

func (c *client) closedByServer() bool { return c.peer.SetNoDelay(true) != nil }

func (r *rig) activity() (now api.Activity) {
	require.NoError(r.t, json.Unmarshal([]byte(servertest.InProcess{Server: r.Server}.Text("/api/v1/activity")), &now))
	return now
}

func (r *rig) await(what string, holds func(api.Activity) bool) api.Activity {
	r.t.Helper()
	for deadline := time.Now().Add(time.Minute); ; time.Sleep(10 * time.Millisecond) {
		now := r.activity()
		if holds(now) {
			return now
		}
		require.True(r.t, time.Now().Before(deadline), "never %s: %+v, ended: %+v", what, now.Transfers, now.Recent)
	}
}

func (r *rig) awaitStalled(count int) api.Activity {
	r.t.Helper()
	now := r.await("stalled", func(now api.Activity) bool { return now.Stalled == count || len(now.Recent) > 0 })
	require.Empty(r.t, now.Recent, "a transfer that the client has not read has ended")
	return now
}

func (r *rig) awaitEnded(count int) api.Activity {
	r.t.Helper()
	return r.await("ended", func(now api.Activity) bool { return len(now.Recent) == count && now.Running == 0 })
}

func (r *rig) awaitClosed(clients ...*client) {
	r.t.Helper()
	for _, c := range clients {
		r.await("closed", func(api.Activity) bool { return c.closedByServer() })
	}
}

// askAll asks for each size that a client's system cannot take in, on a connection that is kept
// alive and on one that the server closes.
func (r *rig) askAll() map[*client]int {
	clients := map[*client]int{}
	for _, size := range sizes[2:] {
		clients[r.dial().ask(size, "keep-alive")], clients[r.dial().ask(size, "close")] = size, size
	}
	return clients
}

func TestAClientThatStopsReadingIsStalledUntilItReadsOn(t *testing.T) {
	overTCPAndTLS(t, time.Second, func(t *testing.T, r *rig) {
		clients, total := r.askAll(), 0
		for _, transfer := range r.awaitStalled(len(clients)).Transfers {
			assert.True(t, transfer.Acknowledged)
			assert.LessOrEqual(t, transfer.BytesSent, int64(receiveBuffer), transfer.Name)
		}
		for c, size := range clients {
			c.readWhole(size)
			total += size
		}
		now := r.awaitEnded(len(clients))
		assert.Equal(t, len(clients), now.Clients[0].Done)
		assert.EqualValues(t, total, now.BytesSent)
		for c := range clients {
			require.NoError(t, c.Close())
			r.awaitClosed(c)
		}
	})
}

func TestAClientThatLeavesIsCutWhereItStopped(t *testing.T) {
	overTCPAndTLS(t, time.Second, func(t *testing.T, r *rig) {
		const read = 48 << 10
		clients := r.askAll()
		r.awaitStalled(len(clients))
		for c := range clients {
			_, err := io.CopyN(io.Discard, c.body(), read)
			require.NoError(t, err)
			require.NoError(t, c.socket.Close())
			r.awaitClosed(c)
		}
		for _, transfer := range r.awaitEnded(len(clients)).Recent {
			assert.Equal(t, api.TransferCut, transfer.State, transfer.Name)
			assert.InDelta(t, read, transfer.BytesSent, receiveBuffer+16<<10, "%s; a TLS record is read whole", transfer.Name)
		}
	})
}

func TestASlowClientIsRunningAtItsOwnSpeed(t *testing.T) {
	overTCPAndTLS(t, time.Hour, func(t *testing.T, r *rig) {
		for i, size := range []int{2 << 20, queued} {
			body, read := r.dial().ask(size, "keep-alive").body(), int64(0)
			for _, step := range []int{size / 4, size / 4} {
				n, err := io.CopyN(io.Discard, body, int64(step))
				require.NoError(t, err)
				read += n
				now := r.await("moved", func(now api.Activity) bool {
					return now.Running == 1 && now.Transfers[0].BytesSent > read-receiveBuffer
				})
				assert.Equal(t, api.TransferRunning, now.Transfers[0].State)
				assert.Positive(t, now.Transfers[0].BytesPerSecond)
				assert.LessOrEqual(t, now.Transfers[0].BytesSent, read+receiveBuffer+16<<10)
			}
			_, err := io.Copy(io.Discard, body)
			require.NoError(t, err)
			assert.Equal(t, api.TransferDone, r.awaitEnded(i + 1).Recent[0].State)
		}
	})
}

func TestAnswersOnOneConnectionAreToldApart(t *testing.T) {
	overTCPAndTLS(t, time.Second, func(t *testing.T, r *rig) {
		c := r.dial()
		for _, size := range sizes {
			c.ask(size, "keep-alive").readWhole(size)
		}
		for i, transfer := range r.awaitEnded(len(sizes)).Recent {
			assert.Equal(t, api.TransferDone, transfer.State)
			assert.EqualValues(t, sizes[len(sizes)-1-i], transfer.BytesSent)
		}

		// The first of these fits in the client's buffer, and the third waits behind the second.
		c.ask(1, "keep-alive").ask(queued, "keep-alive").ask(1, "keep-alive")
		now := r.await("stalled", func(now api.Activity) bool { return now.Stalled == 2 })
		assert.Equal(t, len(sizes)+1, now.Clients[0].Done)
		assert.Zero(t, now.Transfers[1].BytesSent)
		require.NoError(t, c.socket.Close())
		assert.Equal(t, 2, r.awaitEnded(len(sizes) + 3).Clients[0].Cut)
	})
}

func TestAConnectionThatIsKeptForItsQueueStillEnds(t *testing.T) {
	overTCPAndTLS(t, time.Second, func(t *testing.T, r *rig) {
		reading, stuck := r.dial().ask(queued, "close"), r.dial().ask(queued, "close")
		r.awaitStalled(2)
		reading.readWhole(queued)
		_, err := reading.answers.ReadByte()
		require.ErrorIs(t, err, io.EOF)
		require.Eventually(t, reading.closedByServer, time.Minute, 10*time.Millisecond, "nobody needs to ask for the activity")

		r.stop()
		require.NoError(t, <-r.served, "a stalled queue does not hold up the end")
		require.False(t, stuck.closedByServer())
		require.NoError(t, r.Close())
		assert.True(t, stuck.closedByServer())
	})
}

func TestServeEndsOnlyAfterItsQueuesAreSent(t *testing.T) {
	overTCPAndTLS(t, time.Hour, func(t *testing.T, r *rig) {
		c := r.dial().ask(queued, "keep-alive")
		r.await("sampled", func(now api.Activity) bool { return now.Running == 1 && now.Transfers[0].IdleSeconds > 0 })
		r.stop()
		r.await("idle", func(now api.Activity) bool { return now.Running == 0 || now.Transfers[0].IdleSeconds > 2 })
		require.Empty(t, r.served)
		c.readWhole(queued)
		require.NoError(t, <-r.served)
		assert.Equal(t, 1, r.activity().Clients[0].Done)
	})
}

func TestBehindAnotherHTTPServerDoneDoesNotClaimAcknowledgement(t *testing.T) {
	r := &rig{t: t, Server: servertest.New(t, server.Config{LazyIndex: true})}
	front := httptest.NewUnstartedServer(r.Server)
	front.EnableHTTP2 = true
	front.StartTLS()
	defer front.Close()
	response, err := front.Client().Get(front.URL + servertest.ISOPath)
	require.NoError(t, err)
	defer response.Body.Close()
	require.Equal(t, 2, response.ProtoMajor)
	_, err = io.Copy(io.Discard, response.Body)
	require.NoError(t, err)

	iso, err := os.Stat(repotest.SampleISO())
	require.NoError(t, err)
	ended := r.awaitEnded(1).Recent[0]
	assert.Equal(t, api.TransferDone, ended.State)
	assert.Equal(t, iso.Size(), ended.BytesSent)
	assert.False(t, ended.Acknowledged)
}
