// Package sendfile sends files and blobs to clients without copying them through user space.
package sendfile

import (
	"errors"
	"io"
	"log/slog"
	"net/http"
	"time"

	"github.com/harvester-upgrade-repo/upgrade-repo/isotool"
	"github.com/harvester-upgrade-repo/upgrade-repo/server/internal/reqinfo"
)

// Content is a file or a blob whose CopyRange uses sendfile where the writer allows it.
type Content interface {
	io.ReadSeeker
	CopyRange(w io.Writer, off, n int64) (int64, error)
}

// Serve is http.ServeContent for a Content. If a read fails, the error is logged, and net/http
// closes the connection because the body is shorter than its Content-Length.
func Serve(w http.ResponseWriter, r *http.Request, modified time.Time, body Content, log *slog.Logger) {
	defer cork(r)()
	writer := &rangeWriter{ResponseWriter: w, body: body}
	http.ServeContent(writer, r, "", modified, body)
	if errors.Is(writer.err, isotool.ErrRead) && r.Context().Err() == nil {
		log.Error("a transfer was cut short because the source could not be read",
			"path", r.URL.Path, "client", reqinfo.ClientAddress(r), "error", writer.err)
	}
}

// rangeWriter turns http.ServeContent's copy into a call of CopyRange. The standard copy uses
// sendfile only for an *os.File, and a Content is one or more ranges of a larger file.
type rangeWriter struct {
	http.ResponseWriter
	body Content
	err  error
}

func (w *rangeWriter) ReadFrom(from io.Reader) (sent int64, err error) {
	limited, ok := from.(*io.LimitedReader)
	if !ok || limited.R != io.Reader(w.body) { // The answer has several ranges and comes through a pipe.
		return io.Copy(w.ResponseWriter, from)
	}
	offset, err := w.body.Seek(0, io.SeekCurrent)
	if err != nil {
		return 0, err
	}
	sent, w.err = w.body.CopyRange(w.ResponseWriter, offset, limited.N)
	return sent, w.err
}
