//go:build compat && integration

package compat

import (
	"bytes"
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/harvester-upgrade-repo/upgrade-repo/internal/testkit/harness"
	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/simcluster"
)

func TestMain(m *testing.M) { os.Exit(simcluster.Main(m)) }

// builds holds a function for each version that builds its programs once.
var builds sync.Map

// program returns the path of the version's isotool or upgrade-manager. The programs stay beside
// their source, so that a later run links only what has changed.
func (v version) program(t *testing.T, name string) string {
	t.Helper()
	dir := filepath.Join(v.dir, "bin", "compat")
	build, _ := builds.LoadOrStore(v, sync.OnceValues(func() ([]byte, error) {
		cmd := exec.Command("go", "build", "-buildvcs=false", "-ldflags", "-s -w", "-o", dir+"/", "./cmd/isotool", "./cmd/upgrade-manager")
		cmd.Dir = v.dir
		return cmd.CombinedOutput()
	}))
	output, err := build.(func() ([]byte, error))()
	require.NoError(t, err, "building the programs in %s: %s", v.dir, output)
	return filepath.Join(dir, name)
}

// session runs one program in a folder, and records what it shows of itself.
type session struct {
	t            *testing.T
	program, dir string
	// variables replaces $NAME in a command line. It holds what differs from run to run.
	variables map[string]string
	seen      facts
}

func newSession(t *testing.T, v version, program, dir string) *session {
	return &session{t: t, program: v.program(t, program), dir: dir, variables: map[string]string{}, seen: facts{}}
}

// command prepares a command line whose arguments hold no spaces. The environment is bare, so
// that no cache, proxy or cluster of this machine is used.
func (s *session) command(line string) *exec.Cmd {
	ctx, cancel := context.WithTimeout(context.Background(), harness.Patience)
	s.t.Cleanup(cancel)
	cmd := exec.CommandContext(ctx, s.program, strings.Fields(os.Expand(line, func(name string) string { return s.variables[name] }))...)
	cmd.Dir, cmd.Env = s.dir, []string{"HOME=" + s.dir}
	return cmd
}

// succeed runs a command line that must exit with 0, and returns its standard output.
func (s *session) succeed(line string) []byte {
	s.t.Helper()
	return []byte(harness.Output(s.t, s.command(line)))
}

// record runs command lines, and notes each one's exit code and the shape of its "-o json" and
// its "--report report.json". What follows a # tells two runs of one line apart.
func (s *session) record(lines ...string) {
	s.t.Helper()
	for _, line := range lines {
		name, report := filepath.Base(s.program)+" "+line, filepath.Join(s.dir, "report.json")
		require.NotContains(s.t, s.seen, name+": exit code")
		require.NoError(s.t, os.RemoveAll(report))
		line, _, _ = strings.Cut(line, "#")
		cmd, stderr := s.command(line), &bytes.Buffer{}
		cmd.Stderr = stderr
		stdout, err := cmd.Output()
		require.NotNil(s.t, cmd.ProcessState, "%s: %v", name, err)
		s.seen[name+": exit code"] = strconv.Itoa(cmd.ProcessState.ExitCode())
		if testing.Verbose() {
			s.t.Logf("%s: exit code %d: %.200s", name, cmd.ProcessState.ExitCode(), stderr)
		}
		if strings.Contains(line, "-o json") {
			assert.NoError(s.t, s.seen.addShape(name, stdout), name)
		}
		if written, err := os.ReadFile(report); err == nil {
			assert.NoError(s.t, s.seen.addShape(name+": report", written), name)
		}
	}
}

// requireCoverage keeps the command lines from falling behind a release: they must give every exit
// code, and get JSON from each verb that offers it.
func (s *session) requireCoverage() {
	s.t.Helper()
	covered := func(prefix, suffix, value string) bool {
		for name, have := range s.seen {
			if strings.HasPrefix(name, prefix) && strings.HasSuffix(name, suffix) && (value == anyValue || have == value) {
				return true
			}
		}
		return false
	}
	for _, code := range []string{"0", "1", "2", "3"} {
		assert.True(s.t, covered("", ": exit code", code), "no command line exits with %s", code)
	}
	for _, verb := range s.verbs("") {
		flags, prefix := parseFlags(string(s.succeed(verb+" --help"))), filepath.Base(s.program)+verb+" "
		for name, suffix := range map[string]string{"--output": "json: JSON $", "--report": ": report: JSON $"} {
			if slices.ContainsFunc(flags, func(f flag) bool { return f.name == name }) {
				assert.True(s.t, covered(prefix, suffix, anyValue), "no command line gets JSON from %s%s", prefix, name)
			}
		}
	}
}

// verbs lists a verb and all below it, each word after a space. The program itself is "".
func (s *session) verbs(parent string) []string {
	found := []string{parent}
	for _, offer := range s.complete(parent, "") {
		// Only verbs come with a description. The verb "help" offers all the others again.
		if verb, _, described := strings.Cut(offer, "\t"); described && verb != "help" && !strings.HasPrefix(verb, "-") {
			found = append(found, s.verbs(parent+" "+verb)...)
		}
	}
	return found
}

// complete returns what the program offers a shell that has the line, and the start of the next word.
func (s *session) complete(line, word string) []string {
	cmd := s.command("__complete " + line)
	cmd.Args = append(cmd.Args, word)
	offers := strings.Split(strings.TrimSpace(harness.Output(s.t, cmd)), "\n")
	return offers[:len(offers)-1] // The last line is a directive for the shell.
}

// serve starts isotool serve, and returns once its registry is ready.
func (s *session) serve(args string) *harness.Server {
	s.t.Helper()
	server := harness.StartServe(s.t, s.command("serve --listen 127.0.0.1:0 "+args))
	server.AwaitOK(s.t, "/readyz/registry")
	return server
}
