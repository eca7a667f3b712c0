// Package metadata reads Harvester's small formats and applies its small rules: the release
// file, the bundle metadata, image lists, Version manifests, checksums and upgrade
// eligibility. Readers take any fs.FS, so an ISO and a directory are alike to them.
package metadata

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"strings"
	"unicode/utf8"

	"github.com/dustin/go-humanize"
	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/charmap"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/encoding/unicode/utf32"
)

// MaxDocumentSize bounds a release file, bundle metadata, a Version and a checksum file.
// Real ones are about 1 KB.
const MaxDocumentSize = 1 << 20

// ErrTooLarge reports input that is past one of this package's limits.
var ErrTooLarge = errors.New("too large")

// ErrNotText reports binary data where text was expected.
var ErrNotText = errors.New("not a text file")

// Byte order marks turn up in the middle of files that were joined with cat, and the
// zero-width and no-break spaces in text that was copied from a web page.
var textCleaner = strings.NewReplacer(
	"\r\r\n", "\n", "\r\n", "\n", "\r", "\n",
	"\ufeff", "", "\u200b", "", "\u00a0", " ",
)

// DecodeText returns data as UTF-8 with "\n" line ends, however an editor or Windows saved
// it: UTF-8, UTF-16 or UTF-32, with a byte order mark or none, or Windows-1252.
func DecodeText(data []byte) (string, error) {
	if enc := detectEncoding(data); enc != nil {
		decoded, err := enc.NewDecoder().Bytes(data)
		if err != nil {
			return "", fmt.Errorf("%w: %w", ErrNotText, err)
		}
		data = decoded
	}
	// DOS tools end a file with Ctrl-Z.
	data = bytes.TrimRight(data, "\x1a")
	if bytes.IndexByte(data, 0) >= 0 {
		return "", fmt.Errorf("%w: it holds NUL bytes; check the path, or save it as UTF-8", ErrNotText)
	}
	return textCleaner.Replace(string(data)), nil
}

// ReadText reads at most limit bytes and decodes them as DecodeText does. Longer input
// gives ErrTooLarge.
func ReadText(r io.Reader, limit int64) (string, error) {
	data, err := readAtMost(r, limit)
	if err != nil {
		return "", err
	}
	return DecodeText(data)
}

// detectEncoding returns nil for UTF-8.
func detectEncoding(data []byte) encoding.Encoding {
	switch {
	case bytes.HasPrefix(data, []byte("\xff\xfe\x00\x00")):
		return utf32.UTF32(utf32.LittleEndian, utf32.IgnoreBOM)
	case bytes.HasPrefix(data, []byte("\x00\x00\xfe\xff")):
		return utf32.UTF32(utf32.BigEndian, utf32.IgnoreBOM)
	case bytes.HasPrefix(data, []byte("\xff\xfe")), len(data) >= 2 && data[0] != 0 && data[1] == 0:
		return unicode.UTF16(unicode.LittleEndian, unicode.IgnoreBOM)
	case bytes.HasPrefix(data, []byte("\xfe\xff")), len(data) >= 2 && data[0] == 0 && data[1] != 0:
		return unicode.UTF16(unicode.BigEndian, unicode.IgnoreBOM)
	case !utf8.Valid(data) && !bytes.HasPrefix(data, []byte("\ufeff")):
		return charmap.Windows1252
	}
	return nil
}

func readAtMost(r io.Reader, limit int64) ([]byte, error) {
	data, err := io.ReadAll(io.LimitReader(r, limit+1))
	if err != nil {
		return nil, err
	}
	return data, checkSize(data, limit)
}

func checkSize(data []byte, limit int64) error {
	if int64(len(data)) > limit {
		return fmt.Errorf("%w: the limit is %s; check that it is the right file", ErrTooLarge, humanize.IBytes(uint64(limit)))
	}
	return nil
}

// parseFile reads one small file and puts its name on whatever goes wrong.
func parseFile[T any](fsys fs.FS, name string, limit int64, parse func([]byte) (T, error)) (T, error) {
	var zero T
	file, err := fsys.Open(name)
	if err != nil {
		return zero, err
	}
	defer file.Close()
	data, err := readAtMost(file, limit)
	if err != nil {
		return zero, fmt.Errorf("%s: %w", name, err)
	}
	parsed, err := parse(data)
	if err != nil {
		return zero, fmt.Errorf("%s: %w", name, err)
	}
	return parsed, nil
}

// excerpt quotes the start of a piece of input for an error message.
func excerpt(text string) string {
	const most = 140
	if len(text) > most {
		text = strings.ToValidUTF8(text[:most], "") + "..."
	}
	return fmt.Sprintf("%q", text)
}
