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
	_ = raw.Control(func(fd uintptr) { // fails only on a closed connection, and known stays false
		// A sandbox's kernel may leave the counters at zero. A real one has seen the request arrive.
		if info, err := unix.GetsockoptTCPInfo(int(fd), unix.IPPROTO_TCP, unix.TCP_INFO); err == nil && info.Bytes_received > 0 {
			total, known = int64(info.Bytes_acked), true
		}
	})
	return total, known
}
