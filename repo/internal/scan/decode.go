package scan

import (
	"bufio"
	"bytes"
	"errors"
	"io"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"
)

var (
	// ErrCutShort means that the archive ends in the middle.
	ErrCutShort = errors.New("it ends in the middle")
	// ErrUnsupported means that the archive may be intact but exceeds a limit.
	ErrUnsupported = errors.New("it cannot be read")
	// ErrFormat means that the first bytes are not those of an archive.
	ErrFormat = errors.New("it is not a tar, gzip or zstd file")
)

// Format is what a stream's first bytes say about it.
type Format int

// The formats of archives and of their members.
const (
	Other Format = iota
	Tar
	Gzip
	Zstd
)

const (
	tarBlockSize   = 512
	tarMagicOffset = 257
	readAhead      = 512 << 10
)

// sniff tells the format from up to 512 leading bytes.
func sniff(start []byte) Format {
	var frame zstd.Header
	switch {
	case bytes.HasPrefix(start, []byte{0x1f, 0x8b, 0x08}):
		return Gzip
	case frame.Decode(start) == nil:
		return Zstd
	case len(start) < tarBlockSize:
		return Other
	case bytes.HasPrefix(start[tarMagicOffset:], []byte("ustar")), bytes.Count(start, []byte{0}) == len(start):
		return Tar
	}
	return Other
}

// decode passes the whole archive to emit, which takes over each piece.
func decode(archive io.Reader, emit func(Piece) error) error {
	buffered := bufio.NewReaderSize(archive, readAhead)
	start, err := buffered.Peek(tarBlockSize)
	if err != nil && !errors.Is(err, io.EOF) {
		return err
	}
	switch sniff(start) {
	case Zstd:
		return decodeZstd(buffered, emit)
	case Gzip:
		plain, err := gzip.NewReader(buffered)
		if err != nil {
			return cutShort(err)
		}
		return chop(gzipMembers{plain, buffered}, Nowhere, emit)
	case Tar:
		return chop(buffered, 0, emit)
	default:
		return ErrFormat
	}
}

// gzipMembers reads one gzip member after another, up to the end or to padding.
type gzipMembers struct {
	member  *gzip.Reader
	archive *bufio.Reader
}

func (g gzipMembers) Read(p []byte) (int, error) {
	g.member.Multistream(false)
	n, err := g.member.Read(p)
	if errors.Is(err, io.EOF) {
		if err = endOfStreams(g.archive); err == nil {
			err = g.member.Reset(g.archive)
		}
	}
	return n, err
}

// endOfStreams is called between compressed streams. It returns io.EOF if nothing is left but
// zeros, with which bsdtar fills its last block when it writes to a pipe.
func endOfStreams(archive *bufio.Reader) error {
	next, err := archive.Peek(1)
	if err != nil || next[0] != 0 {
		return err
	}
	for {
		if b, err := archive.ReadByte(); err != nil {
			return err
		} else if b != 0 {
			return errors.New("stray bytes follow its compressed data")
		}
	}
}

// chop cuts a stream that starts at offset in the archive into pieces of equal size, so
// that they do not depend on how its reads happen to fall.
func chop(stream io.Reader, offset int64, emit func(Piece) error) error {
	for {
		piece := Piece{DataOffset: offset, buffer: newBuffer()}
		n, err := fill(stream, piece.buffer.data[:])
		if err != nil || n == 0 {
			return cutShort(err)
		}
		piece.Data = piece.buffer.data[:n]
		if err := emit(piece); err != nil {
			return err
		}
		if offset != Nowhere {
			offset += int64(n)
		}
	}
}

// fill is io.ReadFull, except that a clean end of the stream is no error.
func fill(stream io.Reader, into []byte) (n int, err error) {
	for n < len(into) && err == nil {
		var read int
		read, err = stream.Read(into[n:])
		n += read
	}
	if errors.Is(err, io.EOF) {
		err = nil
	}
	return n, err
}

// cutShort turns a bare EOF into ErrCutShort. It leaves a wrapped EOF alone, because that comes
// from a broken download and says nothing about the archive.
func cutShort(err error) error {
	if err == io.EOF || err == io.ErrUnexpectedEOF { //nolint:errorlint // wrapped ones are left alone on purpose
		return ErrCutShort
	}
	return err
}
