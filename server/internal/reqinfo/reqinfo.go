// Package reqinfo tells who sent a request and over which connection, and makes the request's
// text safe to keep and to log.
package reqinfo

import (
	"context"
	"net"
	"net/http"
	"strings"
)

// MaxTextLength bounds each text from a request that is kept or logged.
const MaxTextLength = 400

// Clip returns the start of text as valid UTF-8. It copies the text, so that keeping the result
// does not keep the whole request in memory.
func Clip(text string) string {
	return strings.ToValidUTF8(strings.Clone(text[:min(len(text), MaxTextLength)]), "?")
}

// ClientAddress returns the client's IP address, without the port.
func ClientAddress(r *http.Request) string {
	if host, _, err := net.SplitHostPort(r.RemoteAddr); err == nil {
		return host
	}
	return r.RemoteAddr
}

// IsProbe reports a request of a check of workloads, which only asks whether an image could be
// pulled. It must not be recorded as a node's miss or download.
func IsProbe(r *http.Request) bool { return r.URL.Query().Has("probe") }

type connKey struct{}

// WithConn is an [http.Server.ConnContext] that makes the connection available to [Conn].
func WithConn(ctx context.Context, conn net.Conn) context.Context {
	return context.WithValue(ctx, connKey{}, conn)
}

// Conn returns the request's connection, or nil if the HTTP server does not use [WithConn].
func Conn(r *http.Request) net.Conn {
	conn, _ := r.Context().Value(connKey{}).(net.Conn)
	return conn
}
