package server

import (
	"net"
	"net/http"

	"golang.org/x/sys/unix"
)

// cork makes the request's connection send only full segments until the returned function
// is called, as nginx's tcp_nopush does.
func cork(r *http.Request) (uncork func()) {
	conn, plain := r.Context().Value(connectionKey{}).(*net.TCPConn)
	if !plain {
		return func() {}
	}
	set := func(value int) {
		// It only saves work, so a failure does not matter.
		if raw, err := conn.SyscallConn(); err == nil {
			_ = raw.Control(func(fd uintptr) { _ = unix.SetsockoptInt(int(fd), unix.IPPROTO_TCP, unix.TCP_CORK, value) })
		}
	}
	set(1)
	return func() { set(0) }
}
