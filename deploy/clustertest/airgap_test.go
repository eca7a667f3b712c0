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
	t.Parallel()
	c := newCluster(t, 2)
	page := openPage(t, c, "air-gap.md")
	page.take(t, "Before you start") // This section only sets variables, which page.shell supplies.

	first := c.publish(t, c.nextRelease(t))
	page.run(t, "Fetch the release")
	// Harvester's own workloads name the running release's images, which the new ISO lacks.
	c.kubectl(t, "create", "namespace", "cattle-fleet-system")
	c.kubectl(t, "-n", "cattle-fleet-system", "create", "deployment", "fleet-controller", "--replicas=0", "--image="+fleetImage+c.current.Version)
	page.run(t, "Collect what else to bring")
	c.kubectl(t, "-n", "cattle-fleet-system", "delete", "deployment", "fleet-controller")
	page.run(t, "Carry it across")
	page.run(t, "Start the mirror")
	for _, node := range c.Nodes {
		require.NotContains(t, strings.Join(c.imageNames(t, node), " "), "upgrade-repo")
	}
	page.run(t, "Load our image onto the nodes")
	page.run(t, "Install the manager")
	c.awaitManager(t) // A person would not run the next command this soon.

	before := c.baseline(t)
	page.run(t, "Upgrade with preload")
	assert.Equal(t, allPhases, c.planStatus(t, "to-v1-8-0").phases())
	c.requireUpgraded(t, before, first)
	c.requireImagesRun(t, corev1.PullNever)

	second := c.publish(t, c.nextRelease(t))
	before = c.baseline(t)
	page.run(t, "Upgrade without preload")
	assert.Equal(t, "Succeeded", c.planStatus(t, "to-v1-8-1").Phase)
	c.requireUpgraded(t, before, second)
	for _, node := range c.Nodes {
		assert.Contains(t, c.imageNames(t, node), isoPayload+second.Version, "the node's Jobs must have pulled the payload image")
		assert.NotContains(t, c.imageNames(t, node), harvesterImage+second.Version, "without preload, an image that no pod uses must be absent")
	}
	c.requireImagesRun(t, corev1.PullIfNotPresent)

	assert.Empty(t, page.sections, "the page has commands that this test does not run")
	c.requireNoRequestRefused(t)
}

// page holds the sh blocks of a manual page by the heading above them.
type page struct {
	cluster    *cluster
	dir        string
	sections   map[string][]string
	stopServer func()
}

var headingOrBlock = regexp.MustCompile("(?ms)^##+ ([^\n]+)$|^```sh\n(.*?)^```$")

// openPage prepares a folder with our release files, which the page expects its reader to have.
func openPage(t *testing.T, c *cluster, name string) *page {
	t.Helper()
	p := &page{cluster: c, dir: t.TempDir(), sections: map[string][]string{}, stopServer: func() {}}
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

// run runs a section's blocks. A block that starts a server runs in the background.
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
	log, err := os.OpenFile(filepath.Join(p.cluster.Dir, "logs/mirror.log"), os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o644)
	require.NoError(t, err)
	defer log.Close()
	ctx, cancel := context.WithCancel(t.Context())
	server := p.shell(ctx, "exec "+block)
	server.Stdout, server.Stderr = log, log
	server.SysProcAttr.Pdeathsig = syscall.SIGKILL
	p.stopServer = func() { cancel(); _ = server.Wait() }
	require.NoError(t, server.Start())
	p.cluster.fetch(t, "http://"+mirrorAddress+"/readyz")
}

func (p *page) shell(ctx context.Context, script string) *exec.Cmd {
	cmd := p.cluster.Command(ctx, "bash", "-euo", "pipefail", "-c", script)
	cmd.Dir = p.dir
	cmd.Env = append(os.Environ(), "RELEASES="+p.cluster.webURL, "MIRROR="+mirrorAddress,
		"PATH="+programsDir()+":"+os.Getenv("PATH"), "HOME="+p.dir, "XDG_CACHE_HOME="+filepath.Join(p.dir, ".cache"))
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }
	return cmd
}
