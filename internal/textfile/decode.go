package textfile

import (
	"bytes"
	"fmt"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/charmap"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/encoding/unicode/utf32"
	"golang.org/x/text/transform"
)

var errNUL = fmt.Errorf("%w: it holds NUL bytes; check the path, or save it as UTF-8", ErrNotText)

// DecodeExact returns data with every character kept. A byte order mark at the start chooses
// between UTF-8 and UTF-16; without one, the bytes are returned as they are.
func DecodeExact(data []byte) (string, error) {
	data, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), data)
	if err != nil {
		return "", fmt.Errorf("%w: %w", ErrNotText, err)
	}
	if bytes.IndexByte(data, 0) >= 0 {
		return "", errNUL
	}
	return string(data), nil
}

// Byte order marks turn up in the middle of files that were joined with cat, and the
// zero-width and no-break spaces in text that was copied from a web page.
var textCleaner = strings.NewReplacer(
	"\r\r\n", "\n", "\r\n", "\n", "\r", "\n",
	"\ufeff", "", "\u200b", "", "\u00a0", " ",
)

// Decode returns data as UTF-8 with "\n" line ends. It takes UTF-8, UTF-16 or UTF-32, with a
// byte order mark or none, or Windows-1252. It changes invisible characters, so a secret must
// not pass through it. Its behaviour is released as metadata.DecodeText and must not change.
func Decode(data []byte) (string, error) {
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
		return "", errNUL
	}
	return textCleaner.Replace(string(data)), nil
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
