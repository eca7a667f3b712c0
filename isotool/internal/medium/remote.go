package medium

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net/http"

	"github.com/harvester-upgrade-repo/upgrade-repo/internal/rangefile"
	"github.com/harvester-upgrade-repo/upgrade-repo/internal/readerr"
	"github.com/harvester-upgrade-repo/upgrade-repo/isotool/httpio"
	"github.com/harvester-upgrade-repo/upgrade-repo/isotool/internal/health"
	"github.com/harvester-upgrade-repo/upgrade-repo/isotool/internal/iso"
)

const (
	// The walk reads blocks of walkBlock bytes and keeps at most walkBlocks of them. A
	// Harvester ISO's directories all lie in the first.
	walkBlock  = 256 << 10
	walkBlocks = 16
)

// ErrNoRanges marks a server that sends only whole files.
var ErrNoRanges = errors.New("the server does not answer Range requests")

// remoteMedium is an image behind a URL.
type remoteMedium struct {
	// request holds what all requests share, including the version of the file that was opened.
	request httpio.Request
	name    string
	health  *health.Monitor
	primary []byte
}

// OpenRemote opens the image at request.URL. Every read uses the request's Client, Limits and
// Version, and a read that fails is reported to monitor.
func OpenRemote(ctx context.Context, request httpio.Request, monitor *health.Monitor) (*Image, error) {
	m := &remoteMedium{request: request, name: httpio.RedactURL(request.URL), health: monitor}
	head, err := m.readHead(ctx)
	if errors.Is(err, httpio.ErrChanged) {
		return nil, readerr.Failed(m.name, err)
	} else if err != nil {
		return nil, err
	}
	version := m.request.Version
	volume, err := iso.Read(m.blockReader(ctx, head), version.Size)
	if err != nil {
		return nil, err
	}
	m.primary = volume.Primary
	return &Image{Medium: m, Volume: volume, Size: version.Size, Validator: version.Validator}, nil
}

// readHead reads the first block, and learns the file's version from the same request.
func (m *remoteMedium) readHead(ctx context.Context) ([]byte, error) {
	request := m.request
	request.End, request.Accept = walkBlock, explainWholeFile
	reader, err := httpio.Open(ctx, request)
	if err != nil {
		return nil, err
	}
	defer reader.Close()
	head, err := io.ReadAll(reader)
	if err != nil {
		return nil, err
	}
	if _, err := iso.ParseHead(head); err != nil {
		return nil, err
	}
	if m.request.Version = reader.Version(); m.request.Version.Size <= 0 {
		return nil, ErrNoRanges
	}
	return head, nil
}

// explainWholeFile refuses a first answer that is not a range. It looks at the content, because
// a login page is a likelier cause than a server without ranges.
func explainWholeFile(response *http.Response, offset int64) error {
	if resumed := offset > 0; resumed || response.StatusCode == http.StatusPartialContent {
		return requireRange(response, offset)
	}
	head, err := io.ReadAll(io.LimitReader(response.Body, iso.HeadSize))
	if err != nil {
		return err
	}
	if _, err := iso.ParseHead(head); err != nil {
		return httpio.Permanent(err)
	}
	return httpio.Permanent(ErrNoRanges)
}

// requireRange refuses a later answer that is not a range, since skipping to the offset could
// mean reading gigabytes. It is retried: some caches ignore Range only while they fill.
func requireRange(response *http.Response, _ int64) error {
	if response.StatusCode != http.StatusPartialContent {
		return ErrNoRanges
	}
	return nil
}

// rangeRequest asks for the bytes from start up to end.
func (m *remoteMedium) rangeRequest(start, end int64) httpio.Request {
	request := m.request
	request.Offset, request.End, request.Accept = start, end, requireRange
	return request
}

// blockReader serves the walk's many small reads from few requests.
func (m *remoteMedium) blockReader(ctx context.Context, head []byte) rangefile.ReaderAt {
	size, blocks := m.request.Version.Size, map[int64][]byte{}
	if int64(len(head)) == min(walkBlock, size) {
		blocks[0] = head
	}
	return func(p []byte, off int64) error {
		for len(p) > 0 {
			start := off - off%walkBlock
			block, cached := blocks[start]
			if !cached {
				block = make([]byte, min(walkBlock, size-start))
				c := readAhead{medium: m}
				if err := errors.Join(c.ReadAt(ctx, block, start, start+int64(len(block))), c.Close()); err != nil {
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

func (m *remoteMedium) Probe(ctx context.Context) error {
	request := m.rangeRequest(iso.PrimaryOffset, iso.HeadSize)
	request.Limits = httpio.Limits{Tries: 1} // The next probe is the retry.
	reader, err := httpio.Open(ctx, request)
	if err != nil {
		return readerr.Failed(m.name, err)
	}
	defer reader.Close()
	sector, err := io.ReadAll(reader)
	if err != nil {
		return readerr.Failed(m.name, err)
	}
	if !bytes.Equal(sector, m.primary) {
		return readerr.Changed(m.name, "it holds another image; restart to use the new one")
	}
	return nil
}

func (m *remoteMedium) NewCursor(context.Context) (rangefile.Cursor, error) {
	return &readAhead{medium: m}, nil
}

func (m *remoteMedium) Version() string { return m.request.Version.Validator }
func (m *remoteMedium) Close() error    { return nil }
