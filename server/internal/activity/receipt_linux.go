package activity

import (
	"net"
	"time"

	"golang.org/x/sys/unix"
)

// readReceipt asks the kernel. It fails on a connection that this process has closed.
func readReceipt(tcp *net.TCPConn) (got receipt, known bool) {
	raw, err := tcp.SyscallConn()
	if err != nil {
		return receipt{}, false
	}
	// Control fails only on a closed connection, and known then stays false.
	_ = raw.Control(func(fd uintptr) {
		// A sandbox may leave all counters at zero. The request has already arrived, so counters
		// that work show some bytes received.
		if info, err := unix.GetsockoptTCPInfo(int(fd), unix.IPPROTO_TCP, unix.TCP_INFO); err == nil && info.Bytes_received > 0 {
			got, known = receipt{
				acknowledged: int64(info.Bytes_acked),
				age:          time.Duration(info.Last_ack_recv) * time.Millisecond,
				final:        info.State == unix.BPF_TCP_CLOSE, // This is the kernel's TCP_CLOSE.
			}, true
		}
	})
	return got, known
}
