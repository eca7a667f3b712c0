package sendfile

import (
	"net/http"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/harvester-upgrade-repo/upgrade-repo/server/internal/reqinfo"
)

// cork makes the request's connection send only full segments until the returned function
// is called, as nginx's tcp_nopush does.
func cork(r *http.Request) (uncork func()) {
	conn, isPlainTCP := reqinfo.Conn(r).(syscall.Conn)
	if !isPlainTCP {
		return func() {}
	}
	set := func(value int) {
		// Corking is only an optimisation, so errors are ignored.
		if raw, err := conn.SyscallConn(); err == nil {
			_ = raw.Control(func(fd uintptr) { _ = unix.SetsockoptInt(int(fd), unix.IPPROTO_TCP, unix.TCP_CORK, value) })
		}
	}
	set(1)
	return func() { set(0) }
}
