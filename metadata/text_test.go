package metadata_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/encoding/unicode/utf32"

	"github.com/harvester-upgrade-repo/upgrade-repo/internal/testkit"
	"github.com/harvester-upgrade-repo/upgrade-repo/metadata"
)

// savedForms returns text as editors and Windows save it.
func savedForms(t testing.TB, text string) map[string][]byte {
	t.Helper()
	crlf := strings.ReplaceAll(text, "\n", "\r\n")
	encode := func(enc encoding.Encoding) []byte {
		data, err := enc.NewEncoder().Bytes([]byte(crlf))
		require.NoError(t, err)
		return data
	}
	return map[string][]byte{
		"as is":           []byte(text),
		"CRLF":            []byte(crlf),
		"CR":              []byte(strings.ReplaceAll(text, "\n", "\r")),
		"BOM":             []byte("\ufeff" + crlf),
		"no last newline": []byte(strings.TrimSuffix(text, "\n")),
		"Ctrl-Z":          []byte(crlf + "\x1a"),
		"UTF-16LE":        encode(unicode.UTF16(unicode.LittleEndian, unicode.UseBOM)),
		"UTF-16BE":        encode(unicode.UTF16(unicode.BigEndian, unicode.UseBOM)),
		"UTF-16, no BOM":  encode(unicode.UTF16(unicode.LittleEndian, unicode.IgnoreBOM)),
		"UTF-32":          encode(utf32.UTF32(utf32.LittleEndian, utf32.UseBOM)),
		"Windows-1252":    []byte("# Z\xfcrich\r\n" + crlf),
	}
}

// sharedFile reads one of the real files that the project does not carry.
func sharedFile(t *testing.T, name string) []byte {
	t.Helper()
	data, err := os.ReadFile(filepath.Join(testkit.UpstreamDataOrSkip(t, "lists"), name))
	require.NoError(t, err)
	return data
}

func TestDecodeTextRefusesBinary(t *testing.T) {
	_, err := metadata.DecodeText(make([]byte, 2048))
	assert.ErrorIs(t, err, metadata.ErrNotText)
}

// endless would exhaust the memory of a reader that ignored its limit.
type endless struct{}

func (endless) Read(p []byte) (int, error) {
	for i := range p {
		p[i] = 'a'
	}
	return len(p), nil
}

func TestReadTextStopsAtTheLimit(t *testing.T) {
	text, err := metadata.ReadText(strings.NewReader("abc"), 3)
	require.NoError(t, err)
	assert.Equal(t, "abc", text)
	_, err = metadata.ReadText(endless{}, 3)
	assert.ErrorIs(t, err, metadata.ErrTooLarge)
}
