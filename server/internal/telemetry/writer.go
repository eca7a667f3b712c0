package telemetry

import (
	"cmp"
	"errors"
	"io"
	"log/slog"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/gorilla/mux"
	"github.com/prometheus/client_golang/prometheus"

	"github.com/harvester-upgrade-repo/upgrade-repo/server/internal/activity"
	"github.com/harvester-upgrade-repo/upgrade-repo/server/internal/reqinfo"
)

// countingWriter counts the bytes of one answer while they are sent. It must implement
// io.ReaderFrom, or the handlers behind it could not use sendfile.
type countingWriter struct {
	http.ResponseWriter
	observer *Observer
	request  *http.Request
	route    string
	started  time.Time

	status    int
	sent      int64
	sentTotal prometheus.Counter
	// transfer is nil unless the answer is the content of a file, an ISO or a blob.
	transfer *activity.Transfer
}

func (w *countingWriter) Unwrap() http.ResponseWriter { return w.ResponseWriter }

func (w *countingWriter) WriteHeader(status int) {
	w.begin(status)
	w.ResponseWriter.WriteHeader(status)
}

func (w *countingWriter) Write(p []byte) (int, error) {
	w.begin(http.StatusOK)
	n, err := w.ResponseWriter.Write(p)
	w.count(int64(n))
	return n, err
}

// ReadFrom sends a transfer in chunks, so that its progress can be counted between them. Each
// chunk is a LimitedReader directly around the file, because net/http uses sendfile only for that.
func (w *countingWriter) ReadFrom(from io.Reader) (sent int64, err error) {
	w.begin(http.StatusOK)
	rest, isLimited := from.(*io.LimitedReader)
	to, isReaderFrom := w.ResponseWriter.(io.ReaderFrom)
	if !isLimited || !isReaderFrom || w.transfer == nil {
		return io.Copy(struct{ io.Writer }{w}, from) // The struct hides this method, which io.Copy would call again.
	}
	for rest.N > 0 {
		chunk := min(rest.N, w.transfer.ChunkSize())
		n, err := to.ReadFrom(&io.LimitedReader{R: rest.R, N: chunk})
		w.count(n)
		sent, rest.N = sent+n, rest.N-n
		if err != nil || n < chunk {
			return sent, err
		}
	}
	return sent, nil
}

// begin records the start of the answer. Only its first call has an effect.
func (w *countingWriter) begin(status int) {
	if w.status != 0 {
		return
	}
	metrics, r := w.observer.metrics, w.request
	w.status, w.sentTotal = status, metrics.sent.WithLabelValues(w.route)
	metrics.countAnswer(w.route, status, time.Since(w.started))
	isContent := w.route == RouteFiles || w.route == RouteISO || w.route == RouteBlob
	if !isContent || r.Method != http.MethodGet || status != http.StatusOK && status != http.StatusPartialContent {
		return
	}
	size, err := strconv.ParseInt(w.Header().Get("Content-Length"), 10, 64)
	if err != nil { // A directory listing has no Content-Length, and is not a transfer.
		return
	}
	vars := mux.Vars(r)
	w.transfer = w.observer.activity.Start(activity.Request{
		Client:    reqinfo.ClientAddress(r),
		UserAgent: reqinfo.Clip(r.UserAgent()),
		Name:      reqinfo.Clip(cmp.Or(vars["name"], strings.TrimPrefix(vars["path"], "/"))),
		Digest:    reqinfo.Clip(vars["digest"]),
		Size:      size,
		Conn:      reqinfo.Conn(r),
		OnSent:    func(n int64) { w.sentTotal.Add(float64(n)) },
	})
}

func (w *countingWriter) count(n int64) {
	if w.request.Method == http.MethodHead { // net/http discards the body of an answer to HEAD.
		return
	}
	w.sent += n
	if w.transfer != nil {
		w.transfer.Wrote(n)
	} else {
		w.sentTotal.Add(float64(n))
	}
}

func (w *countingWriter) finish() {
	o, r, took := w.observer, w.request, time.Since(w.started)
	w.begin(http.StatusOK)
	if w.transfer != nil {
		// net/http would send what it has buffered only after this, so the end of the body would not be known.
		err := http.NewResponseController(w.ResponseWriter).Flush()
		o.activity.End(w.transfer, err == nil || errors.Is(err, http.ErrNotSupported))
	}
	o.metrics.duration.WithLabelValues(w.route).Observe(took.Seconds())
	if o.log.Enabled(r.Context(), slog.LevelDebug) {
		o.log.Debug("request", "client", reqinfo.ClientAddress(r), "method", reqinfo.Clip(r.Method), "path", reqinfo.Clip(r.URL.Path),
			"status", w.status, "bytes", w.sent, "took", took.Round(time.Microsecond))
	}
}
