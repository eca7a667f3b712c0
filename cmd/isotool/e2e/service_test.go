//go:build integration

package e2e

import (
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/chromedp/chromedp"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/harvester-upgrade-repo/upgrade-repo/internal/testkit"
	"github.com/harvester-upgrade-repo/upgrade-repo/internal/testkit/browser"
	"github.com/harvester-upgrade-repo/upgrade-repo/internal/testkit/harness"
	"github.com/harvester-upgrade-repo/upgrade-repo/repo/repotest"
)

// unitIn returns the systemd unit with its program and its folders moved to where a test has them.
func unitIn(t *testing.T, dir string) string {
	return strings.NewReplacer("/usr/local/bin/isotool", harness.Isotool, "/srv/upgrade-repo", dir, "/var/cache/upgrade-repo", harness.OpenDir(t)).
		Replace(readProjectFile(t, "deploy/systemd/upgrade-repo.service"))
}

func TestSystemdAcceptsTheUnitAndFindsItHardened(t *testing.T) {
	dir := t.TempDir()
	unit := harness.WriteFile(t, filepath.Join(dir, "upgrade-repo.service"), unitIn(t, dir))
	// systemd only warns of a setting that it does not know, so any output is a failure.
	output, err := exec.Command("systemd-analyze", "verify", "--recursive-errors=no", unit).CombinedOutput()
	require.NoError(t, err, "%s", output)
	assert.Empty(t, string(output))
	harness.Run(t, "systemd-analyze", "security", "--offline=true", "--threshold=20", unit)
}

// The test stands in for systemd: it runs the unit's command without the unit's sandbox.
func TestTheUnitsCommandReportsReadinessAndReloads(t *testing.T) {
	dir := harness.OpenDir(t)
	harness.Run(t, "install", "-d", filepath.Join(dir, "isos"), filepath.Join(dir, "extras"))
	harness.Run(t, "install", repotest.SampleISO(), filepath.Join(dir, "isos"))
	socket := filepath.Join(dir, "notify")
	notifications, err := net.ListenPacket("unixgram", socket)
	require.NoError(t, err)
	defer notifications.Close()
	require.NoError(t, os.Chmod(socket, 0o666))
	next := func() string {
		require.NoError(t, notifications.SetReadDeadline(time.Now().Add(harness.Patience)))
		message := make([]byte, 100)
		n, _, err := notifications.ReadFrom(message)
		require.NoError(t, err)
		return string(message[:n])
	}

	execStart := regexp.MustCompile(`(?m)^ExecStart=(.*)`).FindStringSubmatch(unitIn(t, dir))[1]
	command := strings.Fields(strings.Replace(execStart, "$OPTIONS", "--listen 127.0.0.1:0", 1))
	cmd := harness.Unprivileged(exec.Command(command[0], command[1:]...))
	cmd.Env = []string{"NOTIFY_SOCKET=" + socket}
	server := harness.StartServe(t, cmd)
	require.Equal(t, "READY=1", next())
	assert.Equal(t, http.StatusOK, harness.Status(server.URL+"/readyz"))

	older, _ := repotest.Sample()
	harness.Run(t, "install", older.ISO(t), filepath.Join(dir, "isos"))
	server.Signal(syscall.SIGHUP)
	server.Await(t, "it took the signal", func() bool { return strings.Contains(server.Output(), "looking for changes") })
	server.AwaitOK(t, "/releases/"+older.Version+"/readyz/registry")

	server.Signal(syscall.SIGTERM)
	assert.Equal(t, "STOPPING=1", next())
	assert.Zero(t, server.Wait(t))
}

func TestPageFollowsItsFolder(t *testing.T) {
	dir := t.TempDir()
	first, second := filepath.Join(dir, "first.iso"), filepath.Join(dir, "<b>second.iso")
	harness.Run(t, "cp", repotest.SampleISO(), first)
	server := harness.Serve(t, dir)
	tab := browser.Open(t)
	tab.Do(chromedp.Navigate(server.URL))
	tab.Await("#title", "v1.8.0")

	older, _ := repotest.Sample()
	whole, err := os.ReadFile(older.ISO(t))
	require.NoError(t, err)
	harness.WriteFile(t, second, string(whole[:len(whole)/2]))
	require.NoError(t, os.Remove(first))
	tab.Await("#source", "incomplete", second, "truncated")
	tab.Await("#view", "There is no release to serve")

	harness.WriteFile(t, second, string(whole))
	tab.Await("#title", older.Version)
	tab.ForgiveConsole("503") // A view may have asked while there was no release.
}

func TestCatalogPagesBehindNginxWithAPathPrefix(t *testing.T) {
	backend := testkit.FreeAddress(t)
	front := harness.NginxWith(t, func(address string) string {
		return "server { listen " + address + "; location /mirror/ { proxy_pass http://" + backend + "/; } }"
	})
	server := harness.Serve(t, repotest.SampleISO(), "--listen", backend, "--external-url", front.URL+"/mirror")
	server.AwaitOK(t, "/readyz")
	response, err := http.Get(server.URL + "/v2/_catalog?n=2")
	require.NoError(t, err)
	defer response.Body.Close()
	link := regexp.MustCompile(`^<(/mirror/.+)>; rel="next"$`).FindStringSubmatch(response.Header.Get("Link"))
	require.NotNil(t, link, response.Header.Get("Link"))
	assert.Equal(t, http.StatusOK, harness.Status(front.URL+link[1]))
}
