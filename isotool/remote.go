package isotool

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"

	"github.com/cenkalti/backoff/v5"

	"github.com/harvester-upgrade-repo/upgrade-repo/isotool/internal/iso"
)

const (
	// The walk reads blocks of walkBlock bytes and keeps at most walkBlocks of them. A
	// Harvester ISO's directories all lie in the first.
	walkBlock  = 256 << 10
	walkBlocks = 16
)

// remoteMedium is an image behind a URL.
type remoteMedium struct {
	url, name string
	client    *http.Client
	retry     retryPolicy
	health    *health

	size      int64
	validator string
	primary   []byte
}

func openRemoteImage(ctx context.Context, location string, opts Options, health *health) (*image, error) {
	m := &remoteMedium{
		url: location, name: RedactURL(location), client: opts.HTTPClient,
		retry: opts.retry.or(readRetries), health: health, validator: opts.IfMatch,
	}
	var head []byte
	if err := m.retry.run(ctx, func() (err error) { head, err = m.readHead(ctx); return err }); err != nil {
		return nil, err
	}
	volume, err := iso.Read(m.blockReader(ctx, head), m.size)
	if err != nil {
		return nil, err
	}
	m.primary = volume.Primary
	return &image{medium: m, volume: volume, size: m.size, validator: m.validator}, nil
}

// readHead reads the first block, and learns the size and validator. It needs no HEAD.
func (m *remoteMedium) readHead(ctx context.Context) ([]byte, error) {
	response, err := get(ctx, m.client, m.url, rangeHeader(0, walkBlock))
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	var head []byte
	switch response.StatusCode {
	case http.StatusOK, http.StatusPartialContent:
		if head, err = io.ReadAll(io.LimitReader(response.Body, walkBlock)); err != nil {
			return nil, err
		}
	case http.StatusRequestedRangeNotSatisfiable: // an empty file
	default:
		return nil, statusError(response)
	}
	if _, err := iso.ParseHead(head); err != nil {
		return nil, backoff.Permanent(err)
	}
	start, size, ok := contentRange(response)
	if !ok || start != 0 || size < 0 {
		return nil, backoff.Permanent(errors.New("the server does not answer Range requests; download the ISO with `isotool fetch` first"))
	}
	if m.size = size; m.validator == "" {
		m.validator = validatorOf(response.Header)
	}
	return head, m.sameFile(response, size)
}

// blockReader serves the walk's many small reads from few requests.
func (m *remoteMedium) blockReader(ctx context.Context, head []byte) readerAt {
	blocks := map[int64][]byte{}
	if int64(len(head)) == min(walkBlock, m.size) {
		blocks[0] = head
	}
	return func(p []byte, off int64) error {
		for len(p) > 0 {
			start := off - off%walkBlock
			block, cached := blocks[start]
			if !cached {
				block = make([]byte, min(walkBlock, m.size-start))
				s := stream{medium: m}
				if err := errors.Join(s.readAt(ctx, block, start, start+int64(len(block))), s.close()); err != nil {
					return err
				}
				if len(blocks) == walkBlocks {
					clear(blocks)
				}
				blocks[start] = block
			}
			n := copy(p, block[off-start:])
			p, off = p[n:], off+int64(n)
		}
		return nil
	}
}

// request opens the bytes from start up to end, provided that the file is the same.
func (m *remoteMedium) request(ctx context.Context, start, end int64) (io.ReadCloser, error) {
	response, err := get(ctx, m.client, m.url, rangeHeader(start, end))
	if err != nil {
		return nil, err
	}
	got, size, ok := contentRange(response)
	switch {
	case ok && got == start:
		if err = m.sameFile(response, size); err == nil {
			return response.Body, nil
		}
	case response.StatusCode == http.StatusRequestedRangeNotSatisfiable:
		err = backoff.Permanent(changed(m.name, "it had %d bytes and now ends before %d", m.size, start))
	case response.StatusCode < http.StatusMultipleChoices:
		err = errors.New("the server did not send the range that was asked for")
	default:
		err = statusError(response)
	}
	_ = response.Body.Close()
	return nil, err
}

// sameFile compares the answer's own validator, which works with servers and caches that
// ignore conditional headers.
func (m *remoteMedium) sameFile(response *http.Response, size int64) error {
	header := response.Header
	switch {
	case size != m.size:
		return backoff.Permanent(changed(m.name, "it had %d bytes and now has %d; start again", m.size, size))
	case m.validator != "" && !hasValidator(header, m.validator):
		return backoff.Permanent(changed(m.name, "its validator was %s and is now %s; start again", m.validator, validatorOf(header)))
	}
	return nil
}

func (m *remoteMedium) probe(ctx context.Context) error {
	body, err := m.request(ctx, iso.PrimaryOffset, iso.PrimaryOffset+iso.SectorSize)
	if err != nil {
		return readFailed(m.name, err)
	}
	defer body.Close()
	sector, err := io.ReadAll(io.LimitReader(body, iso.SectorSize+1))
	if err != nil {
		return readFailed(m.name, err)
	}
	if !bytes.Equal(sector, m.primary) {
		return changed(m.name, "it holds another image; restart to use the new one")
	}
	return nil
}

func (m *remoteMedium) newCursor(context.Context) (cursor, error) { return &stream{medium: m}, nil }
func (m *remoteMedium) version() string                           { return m.validator }
func (m *remoteMedium) close() error                              { return nil }

func rangeHeader(start, end int64) http.Header {
	return http.Header{"Range": {fmt.Sprintf("bytes=%d-%d", start, end-1)}}
}

// contentRange returns where a 206 answer starts, and the file's size or else -1.
func contentRange(response *http.Response) (start, size int64, ok bool) {
	var last int64
	size = -1
	fields, _ := fmt.Sscanf(response.Header.Get("Content-Range"), "bytes %d-%d/%d", &start, &last, &size)
	return start, size, fields >= 2 && response.StatusCode == http.StatusPartialContent
}

// validatorOf picks what If-Range accepts: a strong ETag, else the modification date.
func validatorOf(header http.Header) string {
	if etag := header.Get("ETag"); etag != "" && !strings.HasPrefix(etag, "W/") {
		return etag
	}
	return header.Get("Last-Modified")
}

// hasValidator also accepts an ETag whose quotes a shell has eaten.
func hasValidator(header http.Header, validator string) bool {
	return strings.Trim(header.Get("ETag"), `"`) == strings.Trim(validator, `"`) || header.Get("Last-Modified") == validator
}
