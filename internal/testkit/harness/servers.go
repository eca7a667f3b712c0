//go:build integration || bench

package harness

import (
	"fmt"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"syscall"
	"testing"

	"github.com/harvester-upgrade-repo/upgrade-repo/internal/testkit"
)

const nobody = 65534

// Server is a running HTTP server.
type Server struct {
	*Process
	// Address is "127.0.0.1:PORT", and URL is the same with a scheme.
	Address, URL string
}

// AwaitOK waits until a path answers 200.
func (s *Server) AwaitOK(t testing.TB, path string) {
	t.Helper()
	s.Await(t, path+" answered", func() bool { return Status(s.URL+path) == http.StatusOK })
}

// ServeCommand is `isotool serve` with args, on a free port and with an empty cache unless
// args say otherwise.
func ServeCommand(t testing.TB, args ...string) *exec.Cmd {
	return exec.Command(Isotool, slices.Concat([]string{"serve", "--listen", "127.0.0.1:0", "--cache-dir", OpenDir(t)}, args)...)
}

// Unprivileged makes cmd run as nobody, if the test runs as root.
func Unprivileged(cmd *exec.Cmd) *exec.Cmd {
	if os.Geteuid() == 0 {
		cmd.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: nobody, Gid: nobody}}
	}
	return cmd
}

// Serve starts ServeCommand and returns once it listens.
func Serve(t testing.TB, args ...string) *Server {
	t.Helper()
	return StartServe(t, ServeCommand(t, args...))
}

var bannerURL = regexp.MustCompile(`Serving .* at (https?://(\S+))\n`)

// StartServe starts a prepared `isotool serve` and returns once it listens.
func StartServe(t testing.TB, cmd *exec.Cmd) *Server {
	t.Helper()
	process := Start(t, cmd)
	process.Await(t, "it printed its URL", func() bool { return bannerURL.MatchString(process.Output()) })
	match := bannerURL.FindStringSubmatch(process.Output())
	return &Server{Process: process, URL: match[1], Address: match[2]}
}

// Nginx serves root with sendfile and a worker for each core.
func Nginx(t testing.TB, root string) *Server {
	t.Helper()
	return NginxWith(t, func(address string) string {
		return fmt.Sprintf("sendfile on; tcp_nopush on; server { listen %s; root %s; }", address, root)
	})
}

// NginxWith starts nginx with the http block that directives returns for a free address.
func NginxWith(t testing.TB, directives func(address string) string) *Server {
	t.Helper()
	dir, address := OpenDir(t), testkit.FreeAddress(t)
	config := WriteFile(t, filepath.Join(dir, "nginx.conf"), fmt.Sprintf(`
		daemon off; user root; worker_processes auto; pid %[1]s/pid; error_log stderr;
		events {}
		http {
			access_log off;
			client_body_temp_path %[1]s; proxy_temp_path %[1]s; fastcgi_temp_path %[1]s;
			uwsgi_temp_path %[1]s; scgi_temp_path %[1]s;
			%[2]s
		}`, dir, directives(address)))
	return startListening(t, exec.Command("nginx", "-e", "stderr", "-c", config), address)
}

// DockerRegistry starts Debian's docker-registry, empty. env holds REGISTRY_* settings.
func DockerRegistry(t testing.TB, env ...string) *Server {
	t.Helper()
	dir, address := OpenDir(t), testkit.FreeAddress(t)
	config := WriteFile(t, filepath.Join(dir, "config.yml"), fmt.Sprintf(
		"version: 0.1\nstorage: {filesystem: {rootdirectory: %s/data}}\nhttp: {addr: %q}\n", dir, address))
	cmd := exec.Command("docker-registry", "serve", config)
	cmd.Env = append(os.Environ(), env...)
	return startListening(t, cmd, address)
}

func startListening(t testing.TB, cmd *exec.Cmd, address string) *Server {
	t.Helper()
	server := &Server{Process: Start(t, cmd), Address: address, URL: "http://" + address}
	server.Await(t, "it listened", func() bool { return accepts("tcp", address) })
	return server
}

func accepts(network, address string) bool {
	conn, err := net.Dial(network, address)
	return err == nil && conn.Close() == nil
}
