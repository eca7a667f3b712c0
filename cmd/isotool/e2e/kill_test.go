//go:build integration

package e2e

import (
	"io"
	"math/rand/v2"
	"net"
	"os"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/harvester-upgrade-repo/upgrade-repo/internal/testkit/harness"
)

const seedVariable = "UPGRADE_REPO_SEED"

// seededRandom logs its seed, and takes it from the environment if it is set there.
func seededRandom(t *testing.T) *rand.Rand {
	t.Helper()
	seed := rand.Uint64()
	if text := os.Getenv(seedVariable); text != "" {
		var err error
		seed, err = strconv.ParseUint(text, 10, 64)
		require.NoError(t, err, seedVariable)
	}
	t.Logf("repeat these kill points with %s=%d", seedVariable, seed)
	return rand.New(rand.NewPCG(seed, 0))
}

// killPoints cuts the range from low to high into equal parts, and draws one point from each.
func killPoints(random *rand.Rand, count, low, high int64) []int64 {
	points := make([]int64, count)
	for i := range count {
		points[i] = low + (i*(high-low)+random.Int64N(high-low))/count
	}
	return points
}

// killAtWork kills a process, and fails the test if it had ended by itself.
func killAtWork(t *testing.T, victim *harness.Process) {
	t.Helper()
	victim.Kill()
	require.Equal(t, -1, victim.Wait(t), "it had exited before the kill")
}

// A trigger sees each chunk that passes a gate, and returns true to close the gate before it.
type trigger func(chunk []byte, fromClient bool) bool

// gate relays connections to a server until its trigger fires. It then passes nothing on until
// it is opened, so the client cannot finish its work before the test has killed what it wants to.
type gate struct {
	address string
	closed  atomic.Bool
	// open lets all traffic pass from then on.
	open   func()
	opened chan struct{}

	mu      sync.Mutex
	trigger trigger
}

func startGate(t *testing.T, network, listen, server string, trigger trigger) *gate {
	listener, err := net.Listen(network, listen)
	require.NoError(t, err)
	g := &gate{address: listener.Addr().String(), opened: make(chan struct{}), trigger: trigger}
	g.open = sync.OnceFunc(func() { close(g.opened) })
	t.Cleanup(func() {
		g.open()
		require.NoError(t, listener.Close())
	})
	go func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			go g.relay(client, network, server)
		}
	}()
	return g
}

// relay ends both connections when either fails, which is how the client sees a killed server.
func (g *gate) relay(client net.Conn, network, address string) {
	defer client.Close()
	server, err := net.Dial(network, address)
	if err != nil {
		return
	}
	go func() {
		defer server.Close()
		_, _ = io.Copy(gatedWriter{g, server, true}, client)
	}()
	_, _ = io.Copy(gatedWriter{g, client, false}, server)
}

type gatedWriter struct {
	gate       *gate
	to         io.Writer
	fromClient bool
}

func (w gatedWriter) Write(chunk []byte) (int, error) {
	w.gate.mu.Lock()
	closed := w.gate.closed.Load() || w.gate.trigger(chunk, w.fromClient)
	w.gate.closed.Store(closed)
	w.gate.mu.Unlock()
	if closed {
		<-w.gate.opened
	}
	return w.to.Write(chunk)
}

// await returns once the gate has stopped a client that is still running.
func (g *gate) await(t *testing.T, client *harness.Process) {
	t.Helper()
	client.Await(t, "it reached the kill point", g.closed.Load)
	require.False(t, client.Ended())
}
