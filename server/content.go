package server

import (
	"errors"
	"io"
	"net/http"
	"time"

	"github.com/harvester-upgrade-repo/upgrade-repo/isotool"
)

// content is a file or a blob that can go to a connection with sendfile.
type content interface {
	io.ReadSeeker
	CopyRange(w io.Writer, off, n int64) (int64, error)
}

// serveContent answers with Range and conditional requests handled. If reading fails, the
// body falls short of its Content-Length and net/http cuts the connection.
func (s *Server) serveContent(w http.ResponseWriter, r *http.Request, modified time.Time, body content) {
	defer cork(r)()
	sender := &contentSender{ResponseWriter: w, body: body}
	http.ServeContent(sender, r, "", modified, body)
	if errors.Is(sender.err, isotool.ErrRead) && r.Context().Err() == nil {
		s.log.Error("a transfer was cut", "path", r.URL.Path, "client", clientAddress(r), "error", sender.err)
	}
}

// contentSender takes over http.ServeContent's copy, which cannot see through an extent or
// a span to the file under it, and so would never use sendfile.
type contentSender struct {
	http.ResponseWriter
	body content
	err  error
}

func (c *contentSender) ReadFrom(from io.Reader) (sent int64, err error) {
	limited, ok := from.(*io.LimitedReader)
	if !ok || limited.R != io.Reader(c.body) { // a multipart answer
		return io.Copy(c.ResponseWriter, from)
	}
	offset, err := c.body.Seek(0, io.SeekCurrent)
	if err != nil {
		return 0, err
	}
	sent, c.err = c.body.CopyRange(c.ResponseWriter, offset, limited.N)
	return sent, c.err
}

// prefix is the first bytes of a file.
type prefix struct {
	*io.SectionReader
	file isotool.File
}

func (p prefix) CopyRange(w io.Writer, off, n int64) (int64, error) {
	return p.file.CopyRange(w, off, n)
}
