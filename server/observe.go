package server

import (
	"cmp"
	"context"
	"io"
	"log/slog"
	"net"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/gorilla/mux"
	"github.com/prometheus/client_golang/prometheus"

	"github.com/harvester-upgrade-repo/upgrade-repo/server/internal/activity"
)

// maxTextLength bounds each text from a request that is kept or logged.
const maxTextLength = 400

func clip(text string) string {
	return strings.ToValidUTF8(strings.Clone(text[:min(len(text), maxTextLength)]), "?")
}

type connectionKey struct{}

// withConnection lets the activity record ask the kernel how far a transfer has come.
func withConnection(ctx context.Context, conn net.Conn) context.Context {
	return context.WithValue(ctx, connectionKey{}, conn)
}

// observe feeds every request to the metrics, the activity record and the debug log.
func (s *Server) observe(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		observed := &observedWriter{ResponseWriter: w, server: s, request: r, route: routeNone, started: time.Now()}
		defer observed.finish()
		next.ServeHTTP(observed, r)
	})
}

// noteRoute is the router's middleware. It tells observe which route has matched.
func noteRoute(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if observed, ok := w.(*observedWriter); ok {
			observed.request, observed.route = r, mux.CurrentRoute(r).GetName()
		}
		next.ServeHTTP(w, r)
	})
}

// observedWriter counts an answer's bytes as they go.
type observedWriter struct {
	http.ResponseWriter
	server  *Server
	request *http.Request
	route   string
	started time.Time

	status    int
	sent      int64
	sentTotal prometheus.Counter
	// transfer is nil for an answer that the activity record leaves out.
	transfer *activity.Transfer
}

func (o *observedWriter) Unwrap() http.ResponseWriter { return o.ResponseWriter }

func (o *observedWriter) WriteHeader(status int) {
	o.begin(status)
	o.ResponseWriter.WriteHeader(status)
}

func (o *observedWriter) Write(p []byte) (int, error) {
	o.begin(http.StatusOK)
	n, err := o.ResponseWriter.Write(p)
	o.count(int64(n))
	return n, err
}

// ReadFrom sends a transfer in the steps that its record asks for. Each step is again a
// LimitedReader right around the file, which is the one form that sendfile takes.
func (o *observedWriter) ReadFrom(from io.Reader) (sent int64, err error) {
	o.begin(http.StatusOK)
	rest, limited := from.(*io.LimitedReader)
	to, direct := o.ResponseWriter.(io.ReaderFrom)
	if !limited || !direct || o.transfer == nil {
		return io.Copy(struct{ io.Writer }{o}, from)
	}
	for rest.N > 0 {
		step := min(rest.N, o.transfer.Step())
		n, err := to.ReadFrom(&io.LimitedReader{R: rest.R, N: step})
		o.count(n)
		if sent, rest.N = sent+n, rest.N-n; err != nil || n < step {
			return sent, err
		}
	}
	return sent, nil
}

func (o *observedWriter) begin(status int) {
	if o.status != 0 {
		return
	}
	o.status, o.sentTotal = status, o.server.metrics.sent.WithLabelValues(o.route)
	o.server.metrics.answered(o.route, status, time.Since(o.started))
	r := o.request
	isContent := o.route == routeFiles || o.route == routeISO || o.route == routeBlob
	if !isContent || r.Method != http.MethodGet || status != http.StatusOK && status != http.StatusPartialContent {
		return
	}
	size, err := strconv.ParseInt(o.Header().Get("Content-Length"), 10, 64)
	if err != nil { // a directory's listing
		return
	}
	vars := mux.Vars(r)
	conn, _ := r.Context().Value(connectionKey{}).(net.Conn)
	o.transfer = o.server.activity.Start(activity.Request{
		Client: clientAddress(r), UserAgent: clip(r.UserAgent()), Conn: conn, Size: size,
		Name: clip(cmp.Or(vars["name"], strings.TrimPrefix(vars["path"], "/"))), Digest: clip(vars["digest"]),
		OnSent: func(n int64) { o.sentTotal.Add(float64(n)) },
	})
}

func (o *observedWriter) count(n int64) {
	if o.request.Method == http.MethodHead { // net/http takes the body and drops it
		return
	}
	o.sent += n
	if o.transfer != nil {
		o.transfer.Wrote(n)
	} else {
		o.sentTotal.Add(float64(n))
	}
}

func (o *observedWriter) finish() {
	s, r, took := o.server, o.request, time.Since(o.started)
	o.begin(http.StatusOK)
	if o.transfer != nil {
		s.activity.End(o.transfer)
	}
	s.metrics.duration.WithLabelValues(o.route).Observe(took.Seconds())
	if s.log.Enabled(r.Context(), slog.LevelDebug) {
		s.log.Debug("request", "client", clientAddress(r), "method", clip(r.Method), "path", clip(r.URL.Path),
			"status", o.status, "bytes", o.sent, "took", took.Round(time.Microsecond))
	}
}

func (s *Server) serveActivity(_ *site, w http.ResponseWriter, _ *http.Request) {
	writeJSON(w, http.StatusOK, s.activity.Snapshot())
}
