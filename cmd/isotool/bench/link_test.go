//go:build bench

package bench

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/harvester-upgrade-repo/upgrade-repo/internal/testkit/harness"
)

// The addresses are of a range that is reserved for documentation, and exist only in the namespaces.
const mirrorIP, nodesIP = "192.0.2.1", "192.0.2.2"

// link is a veth pair between two network namespaces, which have no other way out.
type link struct {
	t             *testing.T
	mirror, nodes namespace
}

func newLink(t *testing.T) link {
	l := link{t, newNamespace(t, "mirror"), newNamespace(t, "nodes")}
	l.mirror.run(t, "ip link add wire type veth peer name wire netns %s", l.nodes)
	for end, ip := range map[namespace]string{l.mirror: mirrorIP, l.nodes: nodesIP} {
		end.run(t, "ip address add %s/24 dev wire", ip)
		end.run(t, "ip link set wire up")
	}
	return l
}

// shape limits both directions. The token bucket holds 2 ms of a gigabit link, so a sender cannot
// make up for time in which it left the link idle.
func (l link) shape(bitsPerSecond int64) {
	for _, end := range []namespace{l.mirror, l.nodes} {
		end.run(l.t, "tc qdisc replace dev wire root tbf rate %dbit burst 256kb latency 50ms", bitsPerSecond)
	}
}

// sent returns the bytes that the mirror's interface has sent so far.
func (l link) sent() int64 {
	var interfaces []struct {
		Stats64 struct{ TX struct{ Bytes int64 } }
	}
	require.NoError(l.t, json.Unmarshal([]byte(l.mirror.run(l.t, "ip -json -stats link show wire")), &interfaces))
	require.Len(l.t, interfaces, 1)
	return interfaces[0].Stats64.TX.Bytes
}

// namespace is the name of a network namespace.
type namespace string

func newNamespace(t *testing.T, role string) namespace {
	n := namespace(fmt.Sprintf("bench-%s-%d", role, os.Getpid()))
	harness.Run(t, "ip", "netns", "add", string(n))
	t.Cleanup(func() { harness.Run(t, "ip", "netns", "delete", string(n)) })
	n.run(t, "ip link set lo up")
	return n
}

// command returns a command that does in the namespace what cmd would do outside it.
func (n namespace) command(cmd *exec.Cmd) *exec.Cmd {
	inside := exec.Command("ip", append([]string{"netns", "exec", string(n)}, cmd.Args...)...)
	inside.Env = append(cmd.Environ(), "no_proxy=*", "NO_PROXY=*")
	return inside
}

func (n namespace) run(t *testing.T, format string, args ...any) string {
	words := strings.Fields(fmt.Sprintf(format, args...))
	return harness.Output(t, n.command(exec.Command(words[0], words[1:]...)))
}

// enter calls work on a thread in the namespace. What it starts or dials there stays inside.
func (n namespace) enter(t *testing.T, work func()) {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	outside, err := os.Open("/proc/thread-self/ns/net")
	require.NoError(t, err)
	defer outside.Close()
	inside, err := os.Open("/run/netns/" + string(n))
	require.NoError(t, err)
	defer inside.Close()
	require.NoError(t, unix.Setns(int(inside.Fd()), unix.CLONE_NEWNET))
	defer func() { require.NoError(t, unix.Setns(int(outside.Fd()), unix.CLONE_NEWNET)) }()
	work()
}
