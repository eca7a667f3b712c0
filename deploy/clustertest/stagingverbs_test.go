//go:build cluster

package clustertest

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/crypto/bcrypt"

	"github.com/harvester-upgrade-repo/upgrade-repo/deploy/rig"
	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/stage"
)

const (
	plainMirror = "http://" + mirrorAddress
	mirrorUser  = "stager"
	// mirrorPassword has what a shell, curl or the kubelet could take for syntax.
	mirrorPassword = `pa"ss \ $(HOME) 'wörd:`
)

// verbRun is a running verb of upgrade-manager.
type verbRun struct {
	cmd *exec.Cmd
	// stdout and stderr are files, so that they can be read while the verb runs.
	stdout, stderr string
	ended          chan struct{}
}

// manager starts a verb that prints JSON.
func (c *cluster) manager(t *testing.T, args ...string) *verbRun {
	t.Helper()
	dir := t.TempDir()
	args = slices.Concat([]string{filepath.Join(programsDir(), "upgrade-manager")}, args, []string{"-o", "json", "--log-dir", dir})
	run := &verbRun{cmd: c.Command(t.Context(), args...), stdout: filepath.Join(dir, "out"), stderr: filepath.Join(dir, "err"), ended: make(chan struct{})}
	create := func(path string) *os.File {
		file, err := os.Create(path)
		require.NoError(t, err)
		t.Cleanup(func() { file.Close() })
		return file
	}
	run.cmd.Stdout, run.cmd.Stderr = create(run.stdout), create(run.stderr)
	require.NoError(t, run.cmd.Start())
	go func() {
		_ = run.cmd.Wait() // report looks at the exit code.
		close(run.ended)
	}()
	t.Cleanup(func() { <-run.ended })
	return run
}

func (r *verbRun) printed(t *testing.T) string {
	return string(readFile(t, r.stderr)) + string(readFile(t, r.stdout))
}

// await waits until the verb has printed the text.
func (r *verbRun) await(t *testing.T, text string) {
	t.Helper()
	eventually(t, func() error {
		select {
		case <-r.ended:
			require.Contains(t, r.printed(t), text)
		default:
		}
		if printed := r.printed(t); !strings.Contains(printed, text) {
			return fmt.Errorf("no %q in: %s", text, printed)
		}
		return nil
	})
}

// report waits until the verb has ended with the exit code.
func (r *verbRun) report(t *testing.T, exitCode int) (report stage.Report) {
	t.Helper()
	<-r.ended
	t.Logf("$ %s\n%s", strings.Join(r.cmd.Args[5:], " "), readFile(t, r.stderr))
	require.Equal(t, exitCode, r.cmd.ProcessState.ExitCode(), r.printed(t))
	require.NoError(t, json.Unmarshal(readFile(t, r.stdout), &report))
	return report
}

// serveWithTLSAndPassword serves the guide's ISO on a second port, and returns the arguments that reach it.
func (s *staging) serveWithTLSAndPassword(t *testing.T) []string {
	t.Helper()
	const address = rig.ControlPlaneIP + ":8443"
	file := func(name string) string { return filepath.Join(s.guide.dir, name) }
	hash, err := bcrypt.GenerateFromPassword([]byte(mirrorPassword), bcrypt.MinCost)
	require.NoError(t, err)
	writeFile(t, file("htpasswd"), fmt.Appendf(nil, "%s:%s\n", mirrorUser, hash))
	writeFile(t, file("password"), []byte(mirrorPassword+"\n"))
	output(t, s.guide.shell(t.Context(), "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=mirror "+
		"-keyout tls.key -out tls.crt -addext subjectAltName=IP:"+rig.ControlPlaneIP))
	server := s.guide.shell(t.Context(), "exec isotool serve *.iso --cache-dir tls-cache --tls-cert tls.crt --tls-key tls.key --htpasswd htpasswd --listen "+address)
	server.SysProcAttr.Pdeathsig = syscall.SIGKILL
	require.NoError(t, server.Start())
	t.Cleanup(func() { _ = server.Wait() }) // The test's context has killed it.
	return []string{"https://" + address, "--ca-file", file("tls.crt"), "--username", mirrorUser, "--password-file", file("password")}
}
