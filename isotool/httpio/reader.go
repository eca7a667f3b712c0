package httpio

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
)

// ErrWrongRange marks an answer that does not hold the bytes that were asked for.
var ErrWrongRange = errors.New("the server sent the wrong range")

var errClosedEarly = errors.New("the server closed the connection early")

// Request describes the bytes that a Reader delivers.
type Request struct {
	// Client defaults to that of NewClient with no options.
	Client *http.Client
	URL    string
	// Offset is the first byte. End is the byte after the last, or 0 for the end of the file.
	Offset, End int64
	// Version is what is already known of the file. An answer that differs is an ErrChanged.
	Version Version

	Limits Limits
	// OnRetry, if not nil, is told each fault that is followed by another request.
	OnRetry func(error)
	// Accept, if not nil, may refuse a 200 or 206 answer to a request for the bytes from offset.
	// If an accepted answer starts before offset, the bytes up to there are read and dropped.
	Accept func(response *http.Response, offset int64) error
	// Refusal, if not nil, makes the error for any other status, in place of a *StatusError.
	// That error needs a StatusCode method for the retry rule to judge it.
	Refusal func(*http.Response) error
}

// Reader reads one version of the file behind a URL. When a transfer breaks, it asks for the
// rest. Its errors do not name the URL. It is not safe for concurrent use.
type Reader struct {
	ctx context.Context
	// request is kept up to date: its Offset is the next byte, and its Version grows.
	request Request
	retrier Retrier
	minSize int64
	// firstETag shows a change on a server whose ETags are too weak to be a Validator.
	firstETag string

	body      io.ReadCloser
	bodyStart int64
	// broken is why body cannot go on, and err is the final result of Read.
	broken, err error
}

// Open returns a Reader once the server has answered. The context bounds all its reads.
func Open(ctx context.Context, request Request) (*Reader, error) {
	r := &Reader{ctx: ctx, request: request, retrier: Retrier{Limits: request.Limits, OnRetry: request.OnRetry}}
	if err := r.retrier.Do(ctx, r.connect); err != nil {
		return nil, err
	}
	return r, nil
}

// Version returns what is known of the file so far.
func (r *Reader) Version() Version { return r.request.Version }

// ExpectAtLeast tells the Reader that the file has at least size bytes. When the server sends no
// length, only that can tell a closed connection from the end of the file.
func (r *Reader) ExpectAtLeast(size int64) { r.minSize = size }

// Read implements io.Reader. Its error matches io.EOF only when all the bytes have arrived.
func (r *Reader) Read(p []byte) (n int, err error) {
	for n == 0 && len(p) > 0 && r.err == nil {
		if r.broken != nil {
			r.err = r.resume()
		} else {
			n = r.readBody(p)
		}
	}
	if n > 0 {
		return n, nil
	}
	return 0, r.err
}

// Close ends the request that is open.
func (r *Reader) Close() error { return r.body.Close() }

func (r *Reader) readBody(p []byte) int {
	end := r.request.End
	if end > 0 {
		p = p[:min(int64(len(p)), end-r.request.Offset)]
	}
	n, err := r.body.Read(p)
	r.request.Offset += int64(n)
	switch {
	case end > 0 && r.request.Offset == end, err == io.EOF && r.hasWholeFile():
		r.err = io.EOF
	case err != nil:
		r.broken = explainCut(err)
	}
	return n
}

func (r *Reader) hasWholeFile() bool {
	if size := r.request.Version.Size; size > 0 {
		return r.request.Offset >= size
	}
	return r.request.Offset >= r.minSize
}

// explainCut replaces an EOF, which a caller would take for the end of the file.
func explainCut(err error) error {
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		return errClosedEarly
	}
	return err
}

// resume replaces a broken request. One that delivered bytes renews the limits and needs no pause.
func (r *Reader) resume() error {
	_ = r.body.Close()
	if r.request.Offset > r.bodyStart && r.ctx.Err() == nil {
		r.retrier.Reset()
		r.retrier.report(r.broken)
	} else if err := r.retrier.pause(r.ctx, r.broken); err != nil {
		return err
	}
	return r.retrier.Do(r.ctx, r.connect)
}

// connect makes one request for the bytes that are still to come.
func (r *Reader) connect() error {
	response, err := get(r.ctx, r.request.Client, r.request.URL, r.rangeHeader())
	if err != nil {
		return explainCut(err)
	}
	body, err := r.bodyOf(response)
	if body != response.Body {
		_ = response.Body.Close()
	}
	if err == nil {
		r.body, r.bodyStart, r.broken = body, r.request.Offset, nil
	}
	return explainCut(err)
}

func (r *Reader) rangeHeader() http.Header {
	header := http.Header{}
	switch offset, end := r.request.Offset, r.request.End; {
	case end > 0:
		header.Set("Range", fmt.Sprintf("bytes=%d-%d", offset, end-1))
	case offset > 0:
		header.Set("Range", fmt.Sprintf("bytes=%d-", offset))
		// A 416 carries no validator, so without this a new file could pass for the finished one.
		if validator := r.request.Version.Validator; validator != "" {
			header.Set("If-Range", validator)
		}
	}
	return header
}

// bodyOf checks an answer, and returns its bytes from the current offset on.
func (r *Reader) bodyOf(response *http.Response) (io.ReadCloser, error) {
	offset, version := r.request.Offset, &r.request.Version
	switch response.StatusCode {
	case http.StatusOK, http.StatusPartialContent:
		if err := r.seek(response); err != nil {
			return nil, err
		}
		return response.Body, nil
	case http.StatusRequestedRangeNotSatisfiable:
		atEnd := offset == 0 || response.Header.Get("Content-Range") == fmt.Sprintf("bytes */%d", offset)
		if atEnd && offset >= version.Size {
			version.Size = offset
			return http.NoBody, nil
		}
		if version.Size > 0 {
			return nil, fmt.Errorf("%w: it had %d bytes and now ends before %d", ErrChanged, version.Size, offset+1)
		}
	}
	if r.request.Refusal != nil {
		return nil, r.request.Refusal(response)
	}
	return nil, &StatusError{response.StatusCode}
}

// seek checks that a 200 or 206 answer is of the same file, and reads it up to the current offset.
func (r *Reader) seek(response *http.Response) error {
	offset := r.request.Offset
	if r.request.Accept != nil {
		if err := r.request.Accept(response, offset); err != nil {
			return err
		}
	}
	start, size := int64(0), response.ContentLength
	if response.StatusCode == http.StatusPartialContent {
		var last int64
		size = -1 // The header has "*" for a size that the server does not know.
		sent := response.Header.Get("Content-Range")
		if fields, _ := fmt.Sscanf(sent, "bytes %d-%d/%d", &start, &last, &size); fields < 2 || start > offset || start < 0 {
			return Permanent(fmt.Errorf("%w: asked for the bytes from %d and got %q; check any proxy on the way", ErrWrongRange, offset, sent))
		}
	}
	etag := response.Header.Get("ETag")
	if r.request.Version.Validator == "" && r.firstETag != "" && etag != r.firstETag {
		return fmt.Errorf("%w: its ETag was %s and is now %s; start again", ErrChanged, r.firstETag, cmp.Or(etag, "missing"))
	}
	r.firstETag = cmp.Or(r.firstETag, etag)
	if err := r.request.Version.check(response.Header, size); err != nil {
		return err
	}
	// Some proxies drop the Range header, and some caches start at an earlier block boundary.
	_, err := io.CopyN(io.Discard, response.Body, offset-start)
	return err
}
