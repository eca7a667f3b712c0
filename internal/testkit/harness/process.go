//go:build integration || bench

package harness

import (
	"bytes"
	"os"
	"os/exec"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/harvester-upgrade-repo/upgrade-repo/internal/testkit"
)

const pollInterval = 2 * time.Millisecond

// Process is a program that runs until it ends, or the test does.
type Process struct {
	cmd   *exec.Cmd
	ended chan struct{}

	mu     sync.Mutex
	output bytes.Buffer
}

// Start runs cmd in a process group of its own. Its output is logged if the test fails.
func Start(t testing.TB, cmd *exec.Cmd) *Process {
	t.Helper()
	p := &Process{cmd: cmd, ended: make(chan struct{})}
	cmd.Stdout, cmd.Stderr = p, p
	if cmd.SysProcAttr == nil {
		cmd.SysProcAttr = &syscall.SysProcAttr{}
	}
	cmd.SysProcAttr.Setpgid = true
	require.NoError(t, cmd.Start(), "`make tools` installs what the tests need")
	go func() {
		defer close(p.ended)
		_ = cmd.Wait() // Process.Wait reports the exit code.
	}()
	t.Cleanup(func() {
		p.Kill()
		if output := p.Output(); t.Failed() {
			t.Logf("%s printed:\n%s", cmd, output[max(0, len(output)-8000):])
		}
	})
	return p
}

func (p *Process) Write(data []byte) (int, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.output.Write(data)
}

// Output returns what the process has written to stdout and stderr so far.
func (p *Process) Output() string {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.output.String()
}

// Ended reports whether the process has ended.
func (p *Process) Ended() bool {
	select {
	case <-p.ended:
		return true
	default:
		return false
	}
}

// Signal sends a signal to the process, unless it has ended.
func (p *Process) Signal(signal os.Signal) { _ = p.cmd.Process.Signal(signal) }

// Kill ends the process and its children with SIGKILL.
func (p *Process) Kill() {
	if !p.Ended() {
		_ = syscall.Kill(-p.cmd.Process.Pid, syscall.SIGKILL) // This fails only if the process has just ended.
	}
	<-p.ended
}

// Wait returns the exit code once the process has ended.
func (p *Process) Wait(t testing.TB) int {
	t.Helper()
	select {
	case <-p.ended:
	case <-time.After(Patience):
		t.Fatalf("%s did not end", p.cmd)
	}
	return p.cmd.ProcessState.ExitCode()
}

// Await polls until done reports true. It fails the test if the process ends first.
func (p *Process) Await(t testing.TB, what string, done func() bool) {
	t.Helper()
	for deadline := time.Now().Add(Patience); !done(); time.Sleep(pollInterval) {
		require.False(t, p.Ended() && !done(), "%s ended before %s", p.cmd, what)
		require.True(t, time.Now().Before(deadline), "gave up waiting for %s", what)
	}
}

// PeakMemory returns the peak resident size in bytes, or 0 if the process has ended.
func (p *Process) PeakMemory() int64 { return testkit.PeakMemory(p.cmd.Process.Pid) }
