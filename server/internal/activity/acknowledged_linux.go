package activity

import (
	"crypto/tls"
	"net"

	"golang.org/x/sys/unix"
)

// acknowledged returns how many bytes the peer of a TCP connection has confirmed.
func acknowledged(conn net.Conn) (total int64, known bool) {
	if secured, ok := conn.(*tls.Conn); ok {
		conn = secured.NetConn()
	}
	tcp, ok := conn.(*net.TCPConn)
	if !ok {
		return 0, false
	}
	raw, err := tcp.SyscallConn()
	if err != nil {
		return 0, false
	}
	// Control fails only on a closed connection, and known then stays false.
	_ = raw.Control(func(fd uintptr) {
		// A sandbox may leave all counters at zero. The request has already arrived, so counters
		// that work show some bytes received.
		if info, err := unix.GetsockoptTCPInfo(int(fd), unix.IPPROTO_TCP, unix.TCP_INFO); err == nil && info.Bytes_received > 0 {
			total, known = int64(info.Bytes_acked), true
		}
	})
	return total, known
}
