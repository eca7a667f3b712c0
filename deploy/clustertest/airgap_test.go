//go:build cluster

package clustertest

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/harvester-upgrade-repo/upgrade-repo/deploy/rig"
)

const mirrorAddress = rig.ControlPlaneIP + ":8080"

// TestAirGap runs docs/air-gap.md from top to bottom. No host of the rig has a route out, so the
// page's server is the only registry there is.
func TestAirGap(t *testing.T) {
	s := newSite(t, 2)
	page := openPage(t, s, "air-gap.md")
	page.take(t, "Before you start") // only sets the variables, which the page's environment has

	first := s.publish(t, s.nextRelease(t))
	page.run(t, "Fetch the release")
	// Harvester's own workloads name the running release's images, which the new ISO lacks.
	s.kubectl(t, "create", "deployment", "fleet", "--replicas=0", "--image="+fleetImage+s.current.Version)
	page.run(t, "Check what else to bring")
	s.kubectl(t, "delete", "deployment", "fleet")
	page.run(t, "Start the mirror")
	for _, node := range s.Nodes {
		require.NotContains(t, strings.Join(s.imageNames(t, node), " "), "upgrade-repo")
	}
	page.run(t, "Load our image onto the nodes")
	page.run(t, "Install the manager")
	s.awaitManager(t) // a reader is not as quick as this test

	before := s.baseline(t)
	page.run(t, "Upgrade with preload")
	assert.Equal(t, allPhases, s.planStatus(t, "to-v1-8-0").phases())
	s.requireUpgraded(t, before, first)
	s.requireImagesRun(t, corev1.PullNever)

	second := s.publish(t, s.nextRelease(t))
	before = s.baseline(t)
	page.run(t, "Upgrade without preload")
	assert.Equal(t, "Succeeded", s.planStatus(t, "to-v1-8-1").Phase)
	s.requireUpgraded(t, before, second)
	for _, node := range s.Nodes {
		assert.Contains(t, s.imageNames(t, node), isoPayload+second.Version, "its Jobs ran there")
		assert.NotContains(t, s.imageNames(t, node), harvesterImage+second.Version, "nothing has asked for it yet")
	}
	s.requireImagesRun(t, corev1.PullIfNotPresent)

	assert.Empty(t, page.sections, "the page has commands that this test does not run")
	s.requireRBACSufficed(t)
}

// page holds the sh blocks of a manual page by the heading above them.
type page struct {
	site       *site
	dir        string
	sections   map[string][]string
	stopServer func()
}

var headingOrBlock = regexp.MustCompile("(?ms)^##+ ([^\n]+)$|^```sh\n(.*?)^```$")

// openPage prepares a folder that holds the files of a release, as the page's reader has.
func openPage(t *testing.T, s *site, name string) *page {
	t.Helper()
	p := &page{site: s, dir: t.TempDir(), sections: map[string][]string{}, stopServer: func() {}}
	t.Cleanup(func() { p.stopServer() })
	output(t, exec.Command("sh", "-c", `cp "$0"/*.tar "$0"/*.tgz ../manifests/*.yaml "$1"`, dist, p.dir))

	text := strings.ReplaceAll(string(readFile(t, filepath.Join(projectRoot, "docs", name))), "amd64", runtime.GOARCH)
	var heading string
	for _, match := range headingOrBlock.FindAllStringSubmatch(text, -1) {
		if match[1] != "" {
			heading = match[1]
		} else {
			p.sections[heading] = append(p.sections[heading], match[2])
		}
	}
	return p
}

func (p *page) take(t *testing.T, heading string) []string {
	t.Helper()
	blocks := p.sections[heading]
	require.NotEmpty(t, blocks, "no commands under %q", heading)
	delete(p.sections, heading)
	return blocks
}

// run types a section's blocks. One that starts a server gets a terminal of its own.
func (p *page) run(t *testing.T, heading string) {
	t.Helper()
	for _, block := range p.take(t, heading) {
		if strings.HasPrefix(block, "isotool serve") {
			p.serve(t, block)
			continue
		}
		ctx, cancel := context.WithTimeout(t.Context(), 2*patience)
		out, err := p.shell(ctx, block).CombinedOutput()
		cancel()
		lines := strings.Split(string(out), "\n")
		t.Logf("$ %s%s", block, strings.Join(lines[max(0, len(lines)-25):], "\n"))
		require.NoError(t, err)
	}
}

func (p *page) serve(t *testing.T, block string) {
	t.Helper()
	p.stopServer()
	log, err := os.OpenFile(filepath.Join(p.site.Dir, "logs/mirror.log"), os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o644)
	require.NoError(t, err)
	defer log.Close()
	ctx, cancel := context.WithCancel(t.Context())
	server := p.shell(ctx, "exec "+block)
	server.Stdout, server.Stderr = log, log
	server.SysProcAttr.Pdeathsig = syscall.SIGKILL
	p.stopServer = func() { cancel(); _ = server.Wait() }
	require.NoError(t, server.Start())
	p.site.fetch(t, "http://"+mirrorAddress+"/readyz")
}

func (p *page) shell(ctx context.Context, script string) *exec.Cmd {
	cmd := p.site.Command(ctx, "bash", "-euo", "pipefail", "-c", script)
	cmd.Dir = p.dir
	cmd.Env = append(os.Environ(), "RELEASES="+p.site.webURL, "MIRROR="+mirrorAddress,
		"PATH="+programsDir()+":"+os.Getenv("PATH"), "HOME="+p.dir, "XDG_CACHE_HOME="+filepath.Join(p.dir, ".cache"))
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }
	return cmd
}
