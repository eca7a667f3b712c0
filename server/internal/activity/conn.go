package activity

import (
	"crypto/tls"
	"io"
	"net"
	"sync/atomic"
	"time"
)

// receipt is what the kernel knows of the bytes that were written to a connection.
type receipt struct {
	// acknowledged counts the bytes that the peer's system has confirmed, since the connection began.
	acknowledged int64
	// age is the time since the peer's last acknowledgement.
	age time.Duration
	// final is true once no more can be acknowledged, as after a reset or a timeout.
	final bool
}

// Listen returns a listener on whose TCP connections a transfer lasts until the client has
// acknowledged it. They must carry one answer at a time, which rules out HTTP/2. TLS goes on top.
func (r *Record) Listen(inner net.Listener) net.Listener { return listener{inner, r} }

type listener struct {
	net.Listener
	record *Record
}

func (l listener) Accept() (net.Conn, error) {
	accepted, err := l.Listener.Accept()
	if tcp, ok := accepted.(*net.TCPConn); ok {
		return &conn{TCPConn: tcp, record: l.record}, nil
	}
	return accepted, err
}

// conn counts what is written, headers and TLS records included. That tells which
// acknowledgement is the one for an answer's last byte.
type conn struct {
	*net.TCPConn
	record  *Record
	written atomic.Int64
	// counted is true once the kernel has given a receipt. Only the connection's handler uses it.
	counted bool

	// Record.mu guards the fields below.
	// queued holds the transfers that are wholly written and not yet acknowledged, oldest first.
	queued []*Transfer
	// closing is true if the socket is open only for the sake of those.
	closing bool
}

// followedConn returns the connection of [Record.Listen] that c is or runs on. It returns nil if
// there is none, or if the kernel does not report acknowledgements.
func followedConn(c net.Conn) *conn {
	if secured, ok := c.(*tls.Conn); ok {
		c = secured.NetConn()
	}
	own, ok := c.(*conn)
	if !ok {
		return nil
	}
	if !own.counted {
		if _, own.counted = readReceipt(own.TCPConn); !own.counted {
			return nil
		}
	}
	return own
}

func (c *conn) Write(p []byte) (int, error) {
	n, err := c.TCPConn.Write(p)
	c.written.Add(int64(n))
	return n, err
}

// ReadFrom is the way to sendfile.
func (c *conn) ReadFrom(from io.Reader) (int64, error) {
	n, err := c.TCPConn.ReadFrom(from)
	c.written.Add(n)
	return n, err
}

// Close keeps the socket while transfers are queued on it. The kernel would go on sending after a
// real close, but could no longer be asked how that ended. The client sees no difference.
func (c *conn) Close() error {
	if !c.record.keepsOpen(c) {
		return c.TCPConn.Close()
	}
	// These fail only if the connection has ended meanwhile, which the next sample sees.
	_, _ = c.CloseRead(), c.CloseWrite()
	return nil
}

func (c *conn) receipt() receipt {
	got, known := readReceipt(c.TCPConn)
	got.final = got.final || !known
	return got
}
